// Reductions along each row, for each element of the cell. A reducer folds values into a State, in any grouping.
// The grouping would show in a sum of floats, so those go through common/folds.h.
#pragma once

#include "common/chain.h"
#include "common/numbers.h"

namespace seq {

// Integers are added exactly, and floats in float64. A row has too few narrow integers to overflow an i64.
template <class T, class Result> struct Sum {
  using Value = T;
  using Out = Result;
  static constexpr bool IS_WIDE = !IS_FLOAT<T> && sizeof(T) == 8;
  using State = typename Either<IS_FLOAT<T>, f64, typename Either<IS_WIDE, Wide, i64>::Type>::Type;
  // Enough for 32768 values.
  using Partial = typename Either<!IS_FLOAT<T> && sizeof(T) < 4, i32, State>::Type;

  SEQ_FN static State join(State a, State b) { return a + b; }
  SEQ_FN static State of(T value) {
    if constexpr (IS_WIDE) return Wide::of(value);
    else return State(value);
  }
  SEQ_FN static bool fits(State sum) {
    if constexpr (IS_WIDE && !IS_FLOAT<Out>) return sum.template fits<i64>();
    else return true;
  }
  SEQ_FN static Out result(State sum) {
    if constexpr (IS_FLOAT<T>) return rounded<Out>(sum);
    else if constexpr (!IS_WIDE) return Out(sum);
    else return sum.template fits<i64>() ? Out(i64(sum.low)) : Out(IS_FLOAT<Out> ? f64(sum.high) * 0x1p64 + f64(sum.low) : 0);
  }
};

struct CountSet : Sum<u8, i64> {
  SEQ_FN static State of(u8 flag) { return flag != 0; }
};

// Values become unsigned keys, of which the largest wins. NaN beats all, and -0.0 lies below 0.0.
template <class T, bool IS_MAX> struct Extreme {
  using Value = T;
  using Out = T;
  using State = typename Either<sizeof(T) == 8, u64, u32>::Type;
  using Partial = State;
  using Bits = typename Either<sizeof(T) == 1, u8, typename Either<sizeof(T) == 2, u16, State>::Type>::Type;
  static constexpr State ALL = Bits(~Bits(0)), SIGN = ALL / 2 + 1, FLIP = IS_MAX ? 0 : ALL;

  SEQ_FN static State join(State a, State b) { return greater(a, b); }
  SEQ_FN static State of(T value) {
    State bits = bit_cast<Bits>(value);
    if constexpr (IS_FLOAT<T>) return value != value ? ALL : bits ^ (bits & SIGN ? ALL : SIGN) ^ FLIP;
    else return bits ^ (T(-1) < T(1) ? SIGN : 0) ^ FLIP;
  }
  SEQ_FN static bool fits(State) { return true; }
  SEQ_FN static T result(State key) {
    State bits = key ^ FLIP;
    if constexpr (IS_FLOAT<T>) return key == ALL ? quiet_nan<T>() : bit_cast<T>(Bits(bits ^ (bits & SIGN ? SIGN : ALL)));
    else return T(bits ^ (T(-1) < T(1) ? SIGN : 0));
  }
};

template <class T> using Min = Extreme<T, false>;
template <class T> using Max = Extreme<T, true>;

template <class Reducer> struct ReduceArguments {
  i64 rows;
  const i64* offsets;
  i64 elements;  // in a cell
  const typename Reducer::Value* values;
  const u8* nulls;  // values to skip
  typename Reducer::Out* out;
  Fault* overflowed;  // the lowest row

  SEQ_FN void finish(i64 row, i64 place, typename Reducer::State state) const {
    out[place] = Reducer::result(state);
    if (!Reducer::fits(state)) overflowed->report(row);
  }
};

}  // namespace seq
