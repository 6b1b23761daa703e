// An expression on the CPU: each instruction runs over a block of items, which stays in the cache.
#include "common/arithmetic.h"
#include "common/row_finder.h"
#include "cpu/registry.h"

namespace seq {
namespace {

enum class Code {
  Constant, Argument, Item, Row, Load, Store, Check,
#define SEQ_CODE(Name, ...) Name,
  SEQ_FOR_EACH_OPERATION(SEQ_CODE)
};

// Its result is the register of its own number. See seqtool/compute/formula.py for a, b and c.
struct Instruction {
  i64 code, a, b, c;
};

enum class Type {
#define SEQ_TYPE(T) T,
  SEQ_FOR_EACH_NUMBER(SEQ_TYPE)
};

#define SEQ_EACH(...)                          \
  for (i64 at = 0; at < count; ++at) __VA_ARGS__; \
  break;

struct Formula {
  i64 first, end;  // the items
  i64 block;
  i64* registers;  // `block` words for each instruction
  const Instruction* instructions;
  i64 instruction_count;
  Fault* fault;
  RowFinder finder;
  const i64* arguments;

  SEQ_FN const i64* reg(i64 number) const { return registers + number * block; }

  template <class T> SEQ_FN void load(const Instruction& it, i64* __restrict out, i64 item, i64 count) const {
    const T* array = reinterpret_cast<const T*>(arguments[it.a]);
    if (Code(instructions[it.b].code) == Code::Item) {
      for (i64 at = 0; at < count; ++at) out[at] = to_word(array[item + at]);
    } else {
      for (i64 at = 0; at < count; ++at) out[at] = to_word(array[reg(it.b)[at]]);
    }
  }

  template <class T> SEQ_FN void store(const Instruction& it, i64 item, i64 count) const {
    T* __restrict array = reinterpret_cast<T*>(arguments[it.a]) + item;
    const i64* words = reg(it.b);
    for (i64 at = 0; at < count; ++at) array[at] = from_word<T>(words[at]);
  }

  SEQ_FN void check(const Instruction& it, i64 item, i64 count) const {
    const i64* fails = reg(it.a);
    i64 any = 0, at = 0;
    for (i64 each = 0; each < count; ++each) any |= fails[each];
    if (!any) return;
    while (!fails[at]) ++at;
    fault->report((item + at) << CHECK_BITS | it.b);
  }

  SEQ_WIDE_VECTORS void run_block(i64 item, i64 count, RowCursor& cursor) const {
    for (i64 number = 0; number < instruction_count; ++number) {
      const Instruction it = instructions[number];
      i64* __restrict out = registers + number * block;
      switch (Code(it.code)) {
        case Code::Constant:
        case Code::Argument:
          if (item != first) break;
          SEQ_EACH(out[at] = Code(it.code) == Code::Constant ? it.a : arguments[it.a])
        case Code::Item: SEQ_EACH(out[at] = item + at)
        case Code::Row: SEQ_EACH(out[at] = cursor.seek(finder, reg(it.a)[at]))
        case Code::Check: check(it, item, count); break;
        case Code::Load:
        case Code::Store:
          switch (Type(it.c)) {
#define SEQ_CASE(T) \
  case Type::T: Code(it.code) == Code::Load ? load<T>(it, out, item, count) : store<T>(it, item, count); break;
            SEQ_FOR_EACH_NUMBER(SEQ_CASE)
          }
          break;
#define SEQ_APPLY(Name, ...)                                 \
  case Code::Name: {                                         \
    const i64 *a = reg(it.a), *b = reg(it.b), *c = reg(it.c); \
    SEQ_EACH(out[at] = operation::Name(a[at], b[at], c[at])) \
  }
          SEQ_FOR_EACH_OPERATION(SEQ_APPLY)
      }
    }
  }

  void run() const {
    RowCursor cursor;
    for (i64 item = first; item < end; item += block) run_block(item, lesser(block, end - item), cursor);
  }
};

SEQ_KERNEL(Formula)

}  // namespace
}  // namespace seq
