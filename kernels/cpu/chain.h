// A fused chain, interpreted on the CPU.
#pragma once

#include <algorithm>

#include "common/chain.h"

namespace seq {

constexpr int MAX_STEPS = 64;
// Where all operands are constants, what a chain does to a row is worked out once for each length below this.
constexpr int REMEMBERED_LENGTHS = 256;

enum class OpCode {
#define SEQ_CODE(Op) Op,
  SEQ_FOR_EACH_OP(SEQ_CODE)
};

SEQ_FN Layout layout_of(const Step& step, i64 row, i32 n) {
  i64 a = step.a.at(row, step.a.kind), b = step.b.at(row, step.b.kind);
  switch (OpCode(step.op)) {
#define SEQ_CASE(Op) \
  case OpCode::Op: return Op::of(n, a, b);
    SEQ_FOR_EACH_OP(SEQ_CASE)
  }
  __builtin_unreachable();
}

// With short rows, the offsets are a good part of what is read.
SEQ_FN void prefetch_offsets(const Rows& rows, i64 row) {
  if (rows.starts) __builtin_prefetch(rows.starts + row + 128);
}

struct Steps {
  const Step* first;
  i64 count;

  i64 remembered_lengths() const {
    auto is_constant = [](const Step& it) { return it.a.kind == Operand::CONSTANT && it.b.kind == Operand::CONSTANT; };
    return std::all_of(first, first + count, is_constant) ? REMEMBERED_LENGTHS : 0;
  }

  // Calls `take` with each run of the first `length` cells that the steps make of a row of `n`, in order.
  template <class Take> SEQ_FN void for_each_run(i64 row, i32 n, i32 length, Take take) const {
    if (count == 1) {
      Layout only = layout_of(*first, row, n);
      if (only.length() == length) return for_each_part(only, first->fill, take);
    }
    Layout layouts[MAX_STEPS];
    for (int step = 0; step < count; ++step) n = i32((layouts[step] = layout_of(first[step], row, n)).length());
    for (i32 position = 0; position < length;) {
      Run run{position, length - position, 1, nullptr};
      for (int step = int(count); step-- && run.direction;) trace(layouts[step], first[step].fill, run);
      take(run);
      position += run.count;
    }
  }

  // A single step needs no tracing.
  template <class Take> SEQ_FN static void for_each_part(const Layout& it, const u8* fill, Take take) {
    if (it.before) take(Run{0, it.before, 0, fill});
    if (it.count) take(it.reversed ? Run{it.start + it.count - 1, it.count, -1, nullptr} : Run{it.start, it.count, 1, nullptr});
    if (it.wrapped) take(Run{0, it.wrapped, 1, nullptr});
    if (it.after) take(Run{0, it.after, 0, fill});
  }
};

}  // namespace seq
