// The extension module, seqtool._native: it runs a registered kernel with the GIL released, and exports constants.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <vector>

#include "common/arithmetic.h"
#include "common/chain.h"
#include "common/launch.h"
#include "cpu/registry.h"

namespace nb = nanobind;

namespace seq {

constexpr i64 STEP_WORDS = sizeof(Step) / sizeof(u64);

SEQ_EXPORT(MAX_ROW_CELLS) SEQ_EXPORT(CHECK_BITS) SEQ_EXPORT(STEP_WORDS)
SEQ_EXPORT(THREADS) SEQ_EXPORT(WARPS) SEQ_EXPORT(TILE_ALIGNMENT) SEQ_EXPORT(FEW_ROWS)
SEQ_EXPORT(RADIX_BITS) SEQ_EXPORT(RADIX_TILE)
SEQ_EXPORT_FROM(Operand::, CONSTANT) SEQ_EXPORT_FROM(Operand::, COUNTING_FROM) SEQ_EXPORT_FROM(Operand::, COUNTING_MODULO)

}  // namespace seq

namespace {

// No array lies in the first pages, so a smaller number for a pointer is a misplaced count.
constexpr seq::u64 LOWEST_ADDRESS = 1 << 16;

struct Argument {
  seq::u64 word;
  bool is_int;
  Py_ssize_t item_bytes;  // of an array, else 0

  bool suits(char field) const {
    if (field == seq::NUMBER_FIELD) return is_int;
    if (is_int) return word == 0 || word >= LOWEST_ADDRESS;
    return field == seq::POINTER_FIELD || item_bytes == 0 || item_bytes == field;
  }
};

// None is a null pointer, an int stands for itself, and a contiguous array for its address.
Argument read_argument(nb::handle object) {
  if (object.is_none()) return {0, false, 0};
  if (PyLong_Check(object.ptr())) return {PyLong_AsUnsignedLongLongMask(object.ptr()), true, 0};
  if (!nb::hasattr(object, "__len__")) throw nb::type_error("a kernel takes None, Python ints and arrays");
  Py_buffer view;
  if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error();
  Argument argument{reinterpret_cast<seq::u64>(view.buf), false, view.itemsize};
  PyBuffer_Release(&view);
  return argument;
}

void call(const std::string& name, nb::tuple arguments) {
  auto found = seq::registry().find(name);
  if (found == seq::registry().end()) throw nb::key_error(name.c_str());
  const std::string& fields = found->second.fields;
  if (arguments.size() != fields.size()) throw nb::type_error(("wrong number of arguments for " + name).c_str());
  std::vector<seq::u64> words(fields.size());
  for (std::size_t at = 0; at < fields.size(); ++at) {
    Argument argument = read_argument(arguments[at]);
    if (!argument.suits(fields[at])) {
      throw nb::type_error(("argument " + std::to_string(at) + " of " + name + " does not suit its field").c_str());
    }
    words[at] = argument.word;
  }
  if (found->second.is_brief(words.data())) return found->second.run(words.data());
  nb::gil_scoped_release released;
  found->second.run(words.data());
}

// Calls cuLaunchKernel, given its address, for a kernel whose one parameter is `fields`. Returns its status.
int launch(seq::u64 launch_kernel, seq::u64 function, unsigned blocks, seq::u64 stream, nb::bytes fields) {
  using Launch = int (*)(seq::u64, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, seq::u64, const void**, void**);
  const void* parameter = fields.data();
  nb::gil_scoped_release released;
  return reinterpret_cast<Launch>(launch_kernel)(function, blocks, 1, 1, seq::THREADS, 1, 1, 0, stream, &parameter, nullptr);
}

}  // namespace

NB_MODULE(_native, module) {
  module.def("launch", &launch);
  module.def("call", &call);
  module.def("address", [](nb::handle array) { return read_argument(array).word; });
  for (const auto& [name, number] : seq::constants()) module.attr(name.c_str()) = number;
  nb::dict cuts;
#define SEQ_LIST(Op) cuts[#Op] = seq::Op::CUTS;
  SEQ_FOR_EACH_OP(SEQ_LIST)
  module.attr("OP_CUTS") = cuts;
#define SEQ_NAME(Name, ...) #Name " "
  module.attr("PRIMITIVES") = SEQ_FOR_EACH_PRIMITIVE(SEQ_NAME);
#define SEQ_TWO_NAMES(Name, ...) #Name "32 " #Name "64 "
  module.attr("OPERATIONS") = SEQ_FOR_EACH_OPERATION(SEQ_NAME) SEQ_FOR_EACH_FUNCTION(SEQ_TWO_NAMES);
#define SEQ_TYPE_NAME(T) #T " "
  module.attr("NUMBERS") = SEQ_FOR_EACH_NUMBER(SEQ_TYPE_NAME);
}
