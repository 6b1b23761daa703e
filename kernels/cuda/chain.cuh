// A chain whose operators are known at compile time, so that its layouts live in registers.
#pragma once

#include "common/chain.h"

namespace seq {

// An operator, with the integer kinds of its two operands.
template <class Op, int KIND_A, int KIND_B> struct Bound {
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

  // Calls `visit(step, layout)` for each step in turn, for as long as it returns true.
  template <class Visit> SEQ_FN void lay_out(i64 row, i32 n, Visit visit) const {
    int step = 0;
    auto next = [&](Layout layout) {
      n = i32(layout.length());
      return visit(step++, layout);
    };
    (void)(... && next(Ops::of(steps[step], row, n)));
  }
};

}  // namespace seq
