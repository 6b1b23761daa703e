// A chain whose operators are known at compile time, so that its layouts live in registers.
#pragma once

#include "common/chain.h"
#include "cuda/block.cuh"

namespace seq {

template <int KIND> SEQ_FN void prefetch_operand(const Operand& operand, i64 first_row, i64 rows) {
  constexpr int BYTES = KIND < 0 ? -KIND : KIND;
  if (BYTES && BYTES <= 8) prefetch(reinterpret_cast<const u8*>(operand.word) + first_row * BYTES, rows * BYTES);
}

// An operator, with the integer kinds of its two operands.
template <class Op, int KIND_A, int KIND_B> struct Bound {
  using Operator = Op;
  static constexpr int CUTS = Op::CUTS;

  SEQ_FN static Layout of(const Step& step, i64 row, i32 n) {
    Layout layout = Op::of(n, step.a.at(row, KIND_A), step.b.at(row, KIND_B));
    // Only in a uint64 column can I64_MAX stand for more, and only there does a length pass report such a rotation.
    if constexpr (WRAPS<Op> && KIND_A != 8) layout.valid = true;
    return layout;
  }

  SEQ_FN static void prefetch(const Step& step, i64 first_row, i64 rows) {
    prefetch_operand<KIND_A>(step.a, first_row, rows), prefetch_operand<KIND_B>(step.b, first_row, rows);
  }
};

// There is at least one operator.
template <class... Ops> struct Chain {
  static constexpr int STEPS = sizeof...(Ops);
  static constexpr int MAX_RUNS = (1 + ... + Ops::CUTS);

  Step steps[STEPS];

  // Calls `visit(step, layout)` for each step in turn.
  template <class Visit> SEQ_FN void lay_out(i64 row, i32 n, Visit visit) const {
    int step = 0;
    auto next = [&](Layout layout) {
      n = i32(layout.length());
      visit(step++, layout);
    };
    (..., next(Ops::of(steps[step], row, n)));
  }

  // The operands that are columns. One thread calls it.
  SEQ_FN void prefetch(i64 first_row, i64 rows) const {
    int step = 0;
    (..., Ops::prefetch(steps[step++], first_row, rows));
  }

  // Whether every step accepts the row.
  SEQ_FN bool all_layouts(i64 row, i64 n, Layout (&layouts)[STEPS]) const {
    bool is_sound = n <= MAX_ROW_CELLS;
    lay_out(row, i32(n), [&](int step, Layout layout) {
      is_sound &= layout.valid && layout.length() <= MAX_ROW_CELLS;
      layouts[step] = layout;
    });
    return is_sound;
  }
};

}  // namespace seq
