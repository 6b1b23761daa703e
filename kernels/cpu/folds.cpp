// Reductions and scans in the order of common/folds.h.
#include "common/folds.h"

#include <algorithm>
#include <vector>

#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

// Joins each state into that of the level above, and starts it anew.
template <class Fold, class State> void pass_up(std::vector<State>& states, std::vector<State>& above) {
  for (std::size_t at = 0; at < states.size(); ++at) above[at] = Fold::join(above[at], states[at]), states[at] = {};
}

// The folds of float32 whose runs go side by side, into the lanes of a vector.
constexpr int VECTOR_LANES = 4;
template <class Fold> constexpr bool IS_VARIANCE = std::is_same_v<Fold, Variance<f32>>;
template <class Fold>
constexpr bool HAS_VECTORS = IS_VARIANCE<Fold> || std::is_base_of_v<Sum<f32, typename Fold::Out>, Fold>;

using Floats = f32 __attribute__((vector_size(4 * VECTOR_LANES)));
using Doubles = f64 __attribute__((vector_size(8 * VECTOR_LANES)));

// A State in each lane, all of equally many values. It takes the steps of the fold's add, close and join.
template <class Fold> struct LaneStates {
  Doubles anchors, sums, squares;  // a variance's sums become its means
  i32 count;

  // `value(lane, at)` gives the values of a lane's run.
  template <class Values> SEQ_FN void fold_run(Values value, i32 cells) {
    const Doubles firsts = {value(0, 0), value(1, 0), value(2, 0), value(3, 0)};
    Doubles sum = {}, square = {};
    for (i32 at = 0; at < cells; ++at) {
      const Floats floats = {value(0, at), value(1, at), value(2, at), value(3, at)};
      Doubles values = {floats[0], floats[1], floats[2], floats[3]};
      if constexpr (IS_VARIANCE<Fold>) values -= firsts, square += values * values;
      sum += values;
    }
    if constexpr (IS_VARIANCE<Fold>) {
      // Squares of float32 cannot overflow, so there is nothing to cap.
      const Doubles mean = sum / f64(cells);
      square = square - sum * mean + (mean - mean), sum = mean;
    }
    anchors = firsts, sums = sum, squares = square, count = cells;
  }

  SEQ_FN void join(const LaneStates& later) {
    if constexpr (IS_VARIANCE<Fold>) {
      const Doubles step = later.anchors - anchors + (later.sums - sums);
      const f64 share = f64(later.count) / (count + later.count);
      sums += step * share, squares = squares + later.squares + step * step * (count * share), count += later.count;
    } else {
      sums += later.sums;
    }
  }

  SEQ_FN typename Fold::State operator[](int lane) const {
    if constexpr (IS_VARIANCE<Fold>) return {anchors[lane], sums[lane], squares[lane], count};
    else return sums[lane];
  }
};

// Folds VECTOR_LANES segments of scalars that follow each other, and have one length that is not 0.
template <class Fold> SEQ_WIDE_VECTORS void fold_segments(const f32* values, i32 length, typename Fold::State* states) {
  LaneStates<Fold> runs[FAN];
  int count = 0;
  for (i32 position = 0; position < length; position += NARROW_RUN) {
    prefetch(values + VECTOR_LANES * (length + position), VECTOR_LANES * NARROW_RUN * sizeof(f32));
    const f32* firsts = values + position;
    runs[count++].fold_run([=](i64 lane, i64 at) { return firsts[lane * length + at]; }, lesser(NARROW_RUN, length - position));
  }
  for (int distance = 1; distance < count; distance *= 2) {
    for (int at = 0; at + distance < count; at += 2 * distance) runs[at].join(runs[at + distance]);
  }
  for (int lane = 0; lane < VECTOR_LANES; ++lane) states[lane] = runs[0][lane];
}

// Joins a run of tensors into `segment`, and returns for how many elements, which are whole vectors.
template <class Fold>
SEQ_WIDE_VECTORS i64 fold_elements(const f32* values, i64 elements, i32 count, typename Fold::State* __restrict segment) {
  const f32* next_run = values + count * elements;
  i64 element = 0;
  for (; element + VECTOR_LANES <= elements; element += VECTOR_LANES) {
    prefetch(next_run + element * count, count * VECTOR_LANES * sizeof(f32));
    LaneStates<Fold> states;
    states.fold_run([=](i64 lane, i64 at) { return values[at * elements + element + lane]; }, count);
    for (int lane = 0; lane < VECTOR_LANES; ++lane) segment[element + lane] = Fold::join(segment[element + lane], states[lane]);
  }
  return element;
}

template <class Fold> struct FoldRows : FoldArguments<Fold, false> {
  using State = typename Fold::State;
  static constexpr int RUN = FoldRows::FoldArguments::RUN;
  // So many elements of a cell are folded side by side.
  static constexpr int LANES = 8;

  SEQ_FN State of_run(i64 first, i64 stride, i64 count, i64 position) const {
    const auto* values = this->values + first;
    if (stride == 1) prefetch(reinterpret_cast<const u8*>(values) + 2 * AHEAD_BYTES, count * sizeof *values);
    return this->fold_run([=](i32 at) { return values[at * stride]; }, first, stride, count, position);
  }

  State of_scalars(i64 start, i64 position, i64 end) const {
    State runs[FAN];
    int count = 0;
    for (; position < end; position += RUN) runs[count++] = of_run(start + position, 1, lesser<i64>(RUN, end - position), position);
    for (int distance = 1; distance < count; distance *= 2) {
      for (int at = 0; at + distance < count; at += 2 * distance) runs[at] = Fold::join(runs[at], runs[at + distance]);
    }
    return count ? runs[0] : State{};
  }

  void add_run_of_tensors(i64 start, i64 position, i64 count, State* __restrict segment) const {
    const i64 elements = this->elements, first = (start + position) * elements;
    i64 element = 0;
    if constexpr (HAS_VECTORS<Fold>) element = this->nulls ? 0 : fold_elements<Fold>(this->values + first, elements, count, segment);
    const u8* next_run = reinterpret_cast<const u8*>(this->values + first + count * elements);
    for (; !HAS_VECTORS<Fold> && !this->nulls && element + LANES <= elements; element += LANES) {
      const auto* values = this->values + first + element;
      // The hardware does not foresee these strides.
      const i64 bytes = count * LANES * sizeof *values;
      prefetch(next_run, bytes), next_run += bytes;
      typename Fold::Run runs[LANES];
      for (int lane = 0; lane < LANES; ++lane) runs[lane] = Fold::open(values[lane]);
      for (i64 at = 0; at < count; ++at, values += elements) {
        for (int lane = 0; lane < LANES; ++lane) runs[lane] = Fold::add(runs[lane], values[lane], position + at);
      }
#pragma GCC unroll 1
      for (int lane = 0; lane < LANES; ++lane) segment[element + lane] = Fold::join(segment[element + lane], Fold::close(runs[lane]));
    }
    for (; element < elements; ++element) {
      segment[element] = Fold::join(segment[element], of_run(first + element, elements, count, position));
    }
  }

  // Folds VECTOR_LANES rows of scalars at once, if they are short and equally long, as windows are.
  bool fold_equal_rows([[maybe_unused]] i64 row, [[maybe_unused]] i64 length) const {
    if constexpr (HAS_VECTORS<Fold>) {
      if (this->nulls || length == 0 || row + VECTOR_LANES > this->rows) return false;
      const i64* offsets = this->offsets + row;
      for (int lane = 1; lane < VECTOR_LANES; ++lane) {
        if (offsets[lane + 1] - offsets[lane] != length) return false;
      }
      State states[VECTOR_LANES];
      fold_segments<Fold>(this->values + offsets[0], length, states);
      for (int lane = 0; lane < VECTOR_LANES; ++lane) this->finish(row + lane, row + lane, states[lane]);
    }
    return HAS_VECTORS<Fold>;
  }

  void run() const {
    const i64 elements = this->elements, segment_cells = this->segment_cells;
    std::vector<State> segment(elements), group(elements), total(elements);
    for (i64 row = 0; row < this->rows; ++row) {
      const i64 start = this->offsets[row], length = this->offsets[row + 1] - start;
      if (elements == 1 && length <= segment_cells) {
        if (fold_equal_rows(row, length)) row += VECTOR_LANES - 1;
        else this->finish(row, row, of_scalars(start, 0, length));
        continue;
      }
      for (i64 position = 0, segments = 1; position < length; ++segments) {
        const i64 end = lesser(position + segment_cells, length);
        if (elements == 1) segment[0] = of_scalars(start, position, end), position = end;
        for (; position < end; position += RUN) add_run_of_tensors(start, position, lesser<i64>(RUN, end - position), segment.data());
        pass_up<Fold>(segment, group);
        if (segments % FAN == 0 || end == length) pass_up<Fold>(group, total);
      }
      for (i64 at = 0; at < elements; ++at) this->finish(row, row * elements + at, total[at]), total[at] = {};
    }
  }
};

template <class Fold> struct ScanRows : FoldArguments<Fold, true> {
  using Carry = typename ScanRows::FoldArguments::Carry;
  static constexpr int RUN = ScanRows::FoldArguments::RUN;

  template <bool HAS_NULLS> void scan() const {
    const ScanRows it = *this;
    std::vector<Carry> carries(it.elements);
    for (i64 row = 0; row < it.rows; ++row) {
      const i64 start = it.offsets[row], end = it.offsets[row + 1];
      for (i64 cell = start, segment_end = start + it.segment_cells; cell < end; cell += RUN) {
        const bool ends_segment = cell + RUN == segment_end;
        const i64 end_place = lesser(cell + RUN, end) * it.elements;
        for (i64 element = 0; element < it.elements; ++element) {
          const i64 ahead = end_place + element * RUN;
          prefetch(it.values + ahead, RUN * sizeof *it.values), prefetch(it.out + ahead, RUN * sizeof *it.out);
          Carry carry = cell == start ? Carry{} : carries[element];
          for (i64 place = cell * it.elements + element; place < end_place; place += it.elements) {
            it.out[place] = it.template scan_value<HAS_NULLS>(carry, it.values[place], place, row);
          }
          carry.runs = Fold::join(carry.runs, carry.cells), carry.cells = {};
          if (ends_segment) carry.segments = Fold::join(carry.segments, carry.runs), carry.runs = {};
          carries[element] = carry;
        }
        if (ends_segment) segment_end += it.segment_cells;
      }
    }
  }

  // The last value is the same in any grouping, so scalars without nulls need no runs.
  void fill_forward() const {
    using Bits = typename Extreme<typename Fold::Value, true>::Bits;
    const ScanRows it = *this;
    for (i64 row = 0; row < it.rows; ++row) {
      i64 cell = it.offsets[row];
      const i64 end = it.offsets[row + 1];
      for (; cell < end && it.values[cell] != it.values[cell]; ++cell) it.out[cell] = it.values[cell];
      for (Bits last = 0; cell < end; ++cell) {
        // A mask, since a branch on the gaps would be mispredicted.
        const Bits is_gap = -Bits(it.values[cell] != it.values[cell]);
        last = (last & is_gap) | (bit_cast<Bits>(it.values[cell]) & ~is_gap);
        it.out[cell] = bit_cast<typename Fold::Out>(last);
      }
    }
  }

  void run() const {
    if constexpr (std::is_same_v<Fold, LastValue<typename Fold::Value>>) {
      if (!this->nulls && this->elements == 1) return fill_forward();
    }
    this->nulls ? scan<true>() : scan<false>();
  }
};

#define SEQ_FOLDS(T) SEQ_KERNEL(FoldRows<Variance<T>>) SEQ_KERNEL(FoldRows<ArgMin<T>>) SEQ_KERNEL(FoldRows<ArgMax<T>>)
SEQ_FOR_EACH_NUMBER(SEQ_FOLDS)
#define SEQ_FLOAT_FOLDS(T) \
  SEQ_KERNEL(FoldRows<OrderedSum<T, T>>) SEQ_KERNEL(ScanRows<RunningSum<T, T>>) SEQ_KERNEL(ScanRows<LastValue<T>>)
SEQ_FLOAT_FOLDS(f16) SEQ_FLOAT_FOLDS(f32) SEQ_FLOAT_FOLDS(f64)
SEQ_KERNEL(FoldRows<OrderedSum<f16, f64>>)
SEQ_KERNEL(FoldRows<OrderedSum<f32, f64>>)
#define SEQ_INTEGER_SCANS(T) SEQ_KERNEL(ScanRows<RunningSum<T, i64>>) SEQ_KERNEL(ScanRows<LastValue<T>>)
SEQ_FOR_EACH_INTEGER(SEQ_INTEGER_SCANS)
SEQ_EXPORT(NARROW_RUN) SEQ_EXPORT(WIDE_RUN) SEQ_EXPORT(FAN)

}  // namespace
}  // namespace seq
