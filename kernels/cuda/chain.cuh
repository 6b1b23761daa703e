// A chain whose operators are known at compile time, so that its layouts live in registers.
#pragma once

#include "common/chain.h"

namespace seq {

// An operator, with the integer kinds of its two operands.
template <class Op, int KIND_A, int KIND_B> struct Bound {
  using Operator = Op;
  static constexpr int CUTS = Op::CUTS;

  SEQ_FN static Layout of(const Step& step, i64 row, i32 n) {
    return Op::of(n, step.a.at(row, KIND_A), step.b.at(row, KIND_B));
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
