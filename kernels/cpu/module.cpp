// The extension module, seqtool._native: it runs a registered kernel with the GIL released.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <vector>

#include "common/arithmetic.h"
#include "common/ops.h"
#include "cpu/registry.h"

namespace nb = nanobind;

namespace {

// None is a null pointer, an int stands for itself, and a contiguous array for its address.
seq::u64 word_of(nb::handle argument) {
  if (argument.is_none()) return 0;
  if (PyLong_Check(argument.ptr())) return PyLong_AsUnsignedLongLongMask(argument.ptr());
  if (!nb::hasattr(argument, "__len__")) throw nb::type_error("a kernel takes None, Python ints and arrays");
  Py_buffer view;
  if (PyObject_GetBuffer(argument.ptr(), &view, PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error();
  auto address = reinterpret_cast<seq::u64>(view.buf);
  PyBuffer_Release(&view);
  return address;
}

void call(const std::string& name, nb::tuple arguments) {
  auto found = seq::registry().find(name);
  if (found == seq::registry().end()) throw nb::key_error(name.c_str());
  if (arguments.size() != found->second.words) throw nb::type_error(("wrong number of arguments for " + name).c_str());
  std::vector<seq::u64> words;
  for (nb::handle argument : arguments) words.push_back(word_of(argument));
  nb::gil_scoped_release released;
  found->second.run(words.data());
}

}  // namespace

NB_MODULE(_native, module) {
  module.def("call", &call);
  module.def("address", &word_of);
  nb::dict cuts;
#define SEQ_LIST(Op) cuts[#Op] = seq::Op::CUTS;
  SEQ_FOR_EACH_OP(SEQ_LIST)
  module.attr("OP_CUTS") = cuts;
#define SEQ_NAME(Name, ...) #Name " "
  module.attr("OPERATIONS") = SEQ_FOR_EACH_OPERATION(SEQ_NAME);
#define SEQ_TYPE_NAME(T) #T " "
  module.attr("NUMBERS") = SEQ_FOR_EACH_NUMBER(SEQ_TYPE_NAME);
}
