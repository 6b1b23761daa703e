// Reductions and scans along each row whose result depends on the order of the cells, such as a sum of floats.
//
// The order is fixed by the position in the row, so neither the device nor the chunk changes a bit. From its start, a
// row is cut into runs of a few cells, and the runs are grouped into segments. A run is folded cell by cell. Then:
//
// - A scan joins the runs of a segment one by one, and likewise the segments. A cell's result is that of
//   (earlier segments) + ((earlier runs) + (its run so far)), so a running sum of positive numbers never falls.
// - A reduction joins the runs of a segment in a binary tree, or one by one for tensor cells. It joins FAN segments at a
//   time, and then those groups, one by one.
#pragma once

#include "common/reduce.h"

#ifdef __CUDACC__
#define SEQ_UNROLL_ON_GPU _Pragma("unroll 8")
#else
#define SEQ_UNROLL_ON_GPU
#endif

namespace seq {

// A run's cells, by the size of a value. They are odd, so that threads with a run each read different banks.
constexpr int NARROW_RUN = 31, WIDE_RUN = 15;
// The runs in a segment of scalar cells, and the segments in a group.
constexpr int FAN = 32;

// A fold has a Run, which it opens at the first value, adds every value to, and closes to a State. It joins the States of
// neighbouring stretches. State{} is that of no values.
template <class T, class Result> struct OrderedSum : Sum<T, Result> {
  using State = typename Sum<T, Result>::State;
  using Run = State;

  SEQ_FN static Run open(T) { return {}; }
  SEQ_FN static Run add(Run run, T value, i32) { return run + OrderedSum::of(value); }
  SEQ_FN static State close(Run run) { return run; }
};

// Values count from one of their own, the anchor, so that a large mean costs no digits.
template <class T> struct Variance {
  using Value = T;
  using Out = f64;
  using Anchor = typename Either<!IS_FLOAT<T> && sizeof(T) == 8, T, f64>::Type;
  struct Run {
    Anchor anchor;
    f64 sum, squares;
    i32 count;
  };
  struct State {
    Anchor anchor;
    f64 mean, squares;  // the mean counts from the anchor, and the squares from the mean
    i32 count;
  };

  SEQ_FN static f64 gap(Anchor to, Anchor from) {
    if constexpr (IS_FLOAT<Anchor>) return to - from;
    else return to < from ? -f64(u64(from) - u64(to)) : f64(u64(to) - u64(from));
  }
  SEQ_FN static Run open(T first) { return {Anchor(first), 0, 0, 0}; }
  SEQ_FN static Run add(Run run, T value, i32) {
    f64 offset = gap(Anchor(value), run.anchor);
    return {run.anchor, run.sum + offset, run.squares + offset * offset, run.count + 1};
  }
  SEQ_FN static State close(Run run) {
    f64 mean = run.sum / run.count;
    // Squares that overflow give infinity, and an infinite value gives NaN.
    return {run.anchor, mean, run.squares - lesser(run.sum * mean, 0x1.fffffffffffffp1023) + (mean - mean), run.count};
  }
  // Chan, Golub and LeVeque's update.
  SEQ_FN static State join(State a, State b) {
    if (a.count == 0 || b.count == 0) return a.count ? a : b;
    f64 step = gap(b.anchor, a.anchor) + (b.mean - a.mean), share = f64(b.count) / (a.count + b.count);
    return {a.anchor, a.mean + step * share, a.squares + b.squares + step * step * (a.count * share), a.count + b.count};
  }
  SEQ_FN static bool fits(State) { return true; }
  SEQ_FN static f64 result(State state) { return rounded<f64>(state.squares / state.count); }
};

// The position of the first value that wins, by the keys of Extreme.
template <class T, bool IS_MAX> struct ArgExtreme {
  using Value = T;
  using Out = i64;
  using Key = typename Extreme<T, IS_MAX>::State;
  struct State {
    Key key;
    u32 end;  // the position + 1
  };
  using Run = State;

  SEQ_FN static Run open(T) { return {}; }
  SEQ_FN static Run add(Run run, T value, i32 position) {
    // As in NumPy, -0.0 ties with 0.0.
    return join(run, {Extreme<T, IS_MAX>::of(value == 0 ? T{} : value), u32(position) + 1});
  }
  SEQ_FN static State close(Run run) { return run; }
  SEQ_FN static State join(State a, State b) { return (a.end == 0) | (a.key < b.key) ? b : a; }
  SEQ_FN static bool fits(State) { return true; }
  SEQ_FN static i64 result(State state) { return i64(state.end) - 1; }
};

template <class T> using ArgMin = ArgExtreme<T, false>;
template <class T> using ArgMax = ArgExtreme<T, true>;

// A scan's fold also says whether its State stands in for the cell's own value, which otherwise stays.
template <class T, class Result> struct RunningSum : OrderedSum<T, Result> {
  SEQ_FN static bool replaces(typename RunningSum::State, bool is_null) { return !is_null; }
};

// The last value that is neither null nor NaN.
template <class T> struct LastValue {
  using Value = T;
  using Out = T;
  struct State {
    T value;
    bool is_set;
  };
  using Run = State;

  SEQ_FN static Run open(T) { return {}; }
  SEQ_FN static Run add(Run run, T value, i32) { return join(run, {value, value == value}); }
  SEQ_FN static State close(Run run) { return run; }
  SEQ_FN static State join(State a, State b) { return b.is_set ? b : a; }
  SEQ_FN static bool fits(State) { return true; }
  SEQ_FN static T result(State state) { return state.value; }
  SEQ_FN static bool replaces(State state, bool) { return state.is_set; }
};

// A scan's `out` has a value for each of `values`, and a reduction's for each row and element.
template <class Fold, bool IS_SCAN> struct FoldArguments : ReduceArguments<Fold> {
  using Value = typename Fold::Value;
  using Out = typename Fold::Out;
  using State = typename Fold::State;
  static constexpr int RUN = sizeof(Value) == 8 || (IS_SCAN && sizeof(Out) == 8) ? WIDE_RUN : NARROW_RUN;

  u8* out_nulls;  // of a scan whose `nulls` are given
  i64 segment_cells;  // whole runs

  // One element of `count` cells. `value(at)` gives that of the at-th, which lies at `first + at * stride` in `nulls`.
  template <class Values> SEQ_FN State fold_run(Values value, i64 first, i64 stride, i32 count, i32 position) const {
    const u8* nulls = this->nulls;
    i32 at = 0;
    while (nulls && at < count && nulls[first + at * stride]) ++at;
    if (at == count) return {};
    auto run = Fold::open(value(at));
    if (nulls) {
      for (; at < count; ++at) {
        if (!nulls[first + at * stride]) run = Fold::add(run, value(at), position + at);
      }
    } else {
      SEQ_UNROLL_ON_GPU for (; at < count; ++at) run = Fold::add(run, value(at), position + at);
    }
    return Fold::close(run);
  }

  // What lies before a cell, on each level.
  struct Carry {
    State segments, runs, cells;
  };

  // Takes in the next value, which lies at `place`, and returns its result.
  template <bool HAS_NULLS> SEQ_FN Out scan_value(Carry& carry, Value value, i64 place, i64 row) const {
    u8 null = HAS_NULLS ? this->nulls[place] : 0;
    if (!null) carry.cells = Fold::add(carry.cells, value, 0);
    State state = Fold::join(carry.segments, Fold::join(carry.runs, carry.cells));
    if (!Fold::fits(state)) this->overflowed->report(row);
    bool is_replaced = Fold::replaces(state, null);
    if (HAS_NULLS) out_nulls[place] = is_replaced ? 0 : null;
    return is_replaced ? Fold::result(state) : null ? Out{} : Out(value);
  }
};

}  // namespace seq
