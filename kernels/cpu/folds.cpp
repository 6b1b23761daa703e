// Reductions in the order of common/folds.h.
#include "common/folds.h"

#include <algorithm>
#include <vector>

#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

constexpr int VECTOR_LANES = 4;
using Doubles = f64 __attribute__((vector_size(8 * VECTOR_LANES)));

template <class Fold, class T = typename Fold::Value>
constexpr bool IS_SPREAD = std::is_same_v<Fold, Variance<T>> || std::is_same_v<Fold, Deviation<T>>;
// The folds that VectorLanes can do.
template <class Fold, class T = typename Fold::Value>
constexpr bool HAS_VECTORS =
    std::is_floating_point_v<T> && (IS_SPREAD<Fold> || std::is_same_v<Fold, OrderedSum<T, typename Fold::Out>>);

// VECTOR_LANES of a fold's Lanes. Their values lie `stride` apart.
template <class Fold> struct VectorLanes {
  using Value = typename Fold::Value;

  Doubles anchors, sums, squares;

  SEQ_FN static VectorLanes open(const Value* firsts, int stride) {
    return {Doubles{firsts[0], firsts[stride], firsts[2 * stride], firsts[3 * stride]}, Doubles{}, Doubles{}};
  }
  SEQ_FN void add(const Value* values, int stride = 1) {
    Doubles numbers = {values[0], values[stride], values[2 * stride], values[3 * stride]};
    if constexpr (IS_SPREAD<Fold>) numbers -= anchors, squares += numbers * numbers;
    sums += numbers;
  }
  // Only the first `count` values are added, but all are read.
  SEQ_FN void add_some(const Value* values, i32 count) {
    const Doubles numbers = {values[0], values[1], values[2], values[3]};
    const auto is_taken = Doubles{0, 1, 2, 3} < f64(count);
    const Doubles offsets = is_taken ? (IS_SPREAD<Fold> ? numbers - anchors : numbers) : Doubles{};
    sums += offsets, squares += offsets * offsets;
  }
  SEQ_FN typename Fold::Lane lane(int at, i32 count) const {
    if constexpr (IS_SPREAD<Fold>) return {anchors[at], sums[at], squares[at], count};
    else return sums[at];
  }
};

template <class Fold> struct FoldRows : ReduceArguments<Fold> {
  using State = typename Fold::State;
  using Lane = typename Fold::Lane;
  using Value = typename Fold::Value;
  static constexpr int SEGMENT = SEGMENT_CELLS<Fold>;

  template <bool HAS_NULLS> SEQ_FN Segment<Fold, HAS_NULLS> segment_at(i64 first, i64 stride, i32 cells, i32 position) const {
    return {this->values + first, HAS_NULLS ? this->nulls + first : nullptr, stride, cells, position};
  }

  // A segment of a row with more than FEW_CELLS scalars.
  template <bool HAS_NULLS> SEQ_FN State in_lanes(i64 first, i32 cells, i32 position) const {
    const Value* values = this->values + first;
    if constexpr (HAS_VECTORS<Fold> && !HAS_NULLS) {
      if (first + cells + FOLD_LANES <= this->offsets[this->rows]) return in_vectors(values, cells);
    }
    prefetch(values + cells, cells * sizeof *values);
    const auto segment = segment_at<HAS_NULLS>(first, 1, cells, position);
    const Lane opened = segment.open();
    Lane lanes[FOLD_LANES];
    if constexpr (std::is_same_v<Lane, f64>) {
      // All lanes of a sum fit in registers.
      for (Lane& lane : lanes) lane = opened;
      i32 cell = 0;
      for (; cell + FOLD_LANES <= cells; cell += FOLD_LANES) {
        for (int lane = 0; lane < FOLD_LANES; ++lane) lanes[lane] += segment.is_null(cell + lane) ? 0 : f64(values[cell + lane]);
      }
      for (int lane = 0; lane < FOLD_LANES; ++lane) lanes[lane] = segment.add(lanes[lane], cell + lane, FOLD_LANES);
    } else {
#pragma GCC unroll 1
      for (int lane = 0; lane < FOLD_LANES; ++lane) lanes[lane] = segment.add(opened, lane, FOLD_LANES);
    }
    for (int half = FOLD_LANES / 2; half; half /= 2) {
      for (int lane = 0; lane < half; ++lane) lanes[lane] = Fold::merge(lanes[lane], lanes[lane + half]);
    }
    return Fold::close(lanes[0]);
  }

  // It reads up to FOLD_LANES values past the end.
  SEQ_FN static State in_vectors(const Value* values, i32 cells) {
    static_assert(FOLD_LANES == 2 * VECTOR_LANES);
    auto low = VectorLanes<Fold>::open(values, 0), high = low;
    i32 left = cells;
    for (; left >= FOLD_LANES; left -= FOLD_LANES, values += FOLD_LANES) {
      __builtin_prefetch(reinterpret_cast<const u8*>(values) + 2 * AHEAD_BYTES);
      low.add(values), high.add(values + VECTOR_LANES);
    }
    low.add_some(values, left), high.add_some(values + VECTOR_LANES, left - VECTOR_LANES);
    low.sums += high.sums, low.squares += high.squares;
    return Fold::close(Fold::merge(Fold::merge(low.lane(0, cells), low.lane(2, 0)), Fold::merge(low.lane(1, 0), low.lane(3, 0))));
  }

  // Folds VECTOR_LANES short rows at once if they are equally long, as windows are. It returns whether they were.
  SEQ_FN bool fold_equal_rows(i64 row, i32 length) const {
    if (row + VECTOR_LANES > this->rows) return false;
    const i64* offsets = this->offsets + row;
    i64 differences = 0;
    for (int at = 1; at < VECTOR_LANES; ++at) differences |= offsets[at + 1] - offsets[at] - length;
    if (differences) return false;
    const Value* values = this->values + offsets[0];
    auto lanes = VectorLanes<Fold>::open(values, length);
    for (i32 cell = 0; cell < length; ++cell) lanes.add(values + cell, length);
    for (int at = 0; at < VECTOR_LANES; ++at) this->finish(row + at, row + at, Fold::close(lanes.lane(at, length)));
    return true;
  }

  template <bool HAS_NULLS> SEQ_FN void fold_scalars() const {
    for (i64 row = 0; row < this->rows; ++row) {
      const i64 start = this->offsets[row], length = this->offsets[row + 1] - start;
      State total{}, group{};
      if (length > FEW_CELLS) {
        for (i64 position = 0; position < length; position += SEGMENT) {
          if (position % (FAN * SEGMENT) == 0) total = Fold::join(total, group), group = {};
          group = Fold::join(group, in_lanes<HAS_NULLS>(start + position, lesser<i64>(SEGMENT, length - position), position));
        }
        total = Fold::join(total, group);
      } else if (length > 0) {
        __builtin_prefetch(reinterpret_cast<const u8*>(this->values + start) + 2 * AHEAD_BYTES);
        if constexpr (HAS_VECTORS<Fold> && !HAS_NULLS) {
          if (fold_equal_rows(row, length)) {
            row += VECTOR_LANES - 1;
            continue;
          }
        }
        total = segment_at<HAS_NULLS>(start, 1, length, 0).one_by_one();
      }
      this->finish(row, row, total);
    }
  }

  // Joins ABREAST neighbouring elements of a segment of tensors into `group`. The hardware does not foresee these strides,
  // so it fetches as many bytes from `ahead`.
  template <int ABREAST> SEQ_FN void add_elements(const Value* values, i32 cells, i32 position, const Value* ahead, State* __restrict group) const {
    const i64 elements = this->elements;
    Lane lanes[ABREAST];
    if constexpr (HAS_VECTORS<Fold> && ABREAST >= VECTOR_LANES) {
      constexpr bool HAS_HIGH = ABREAST > VECTOR_LANES;
      auto low = VectorLanes<Fold>::open(values, 1), high = VectorLanes<Fold>::open(values + ABREAST - VECTOR_LANES, 1);
      for (i32 cell = 0; cell < cells; ++cell, values += elements, ahead += ABREAST) {
        __builtin_prefetch(ahead), low.add(values);
        if (HAS_HIGH) high.add(values + VECTOR_LANES);
      }
      for (int at = 0; at < ABREAST; ++at) lanes[at] = (at < VECTOR_LANES ? low : high).lane(at % VECTOR_LANES, cells);
    } else {
      for (int at = 0; at < ABREAST; ++at) lanes[at] = Fold::open(values[at]);
      for (i32 cell = 0; cell < cells; ++cell, values += elements, ahead += ABREAST) {
        __builtin_prefetch(ahead);
        for (int at = 0; at < ABREAST; ++at) lanes[at] = Fold::add(lanes[at], values[at], position + cell);
      }
    }
#pragma GCC unroll 1
    for (int at = 0; at < ABREAST; ++at) group[at] = Fold::join(group[at], Fold::close(lanes[at]));
  }

  // Joins a segment of tensors into `group`.
  template <bool HAS_NULLS> SEQ_FN void add_tensors(i64 first, i32 cells, i32 position, State* __restrict group) const {
    const i64 elements = this->elements;
    const Value *values = this->values + first, *next = values + cells * elements;
    i64 at = 0;
    if constexpr (!HAS_NULLS) {
      for (; at + 8 <= elements; at += 8) add_elements<8>(values + at, cells, position, next + at * cells, group + at);
      if constexpr (HAS_VECTORS<Fold>) {
        if (at + 4 <= elements) add_elements<4>(values + at, cells, position, next + at * cells, group + at), at += 4;
      }
      for (; at + 2 <= elements; at += 2) add_elements<2>(values + at, cells, position, next + at * cells, group + at);
    }
    for (; at < elements; ++at) {
      prefetch(next + at * cells, cells * sizeof(Value));
      group[at] = Fold::join(group[at], segment_at<HAS_NULLS>(first + at, elements, cells, position).one_by_one());
    }
  }

  template <bool HAS_NULLS> SEQ_FN void fold_tensors() const {
    const i64 elements = this->elements;
    std::vector<State> group(elements), total(elements);
    for (i64 row = 0; row < this->rows; ++row) {
      const i64 start = this->offsets[row], length = this->offsets[row + 1] - start;
      for (i64 position = 0; position < length; position += SEGMENT) {
        for (i64 at = 0; position && position % (FAN * SEGMENT) == 0 && at < elements; ++at) {
          total[at] = Fold::join(total[at], group[at]), group[at] = {};
        }
        add_tensors<HAS_NULLS>((start + position) * elements, lesser<i64>(SEGMENT, length - position), position, group.data());
      }
      for (i64 at = 0; at < elements; ++at) this->finish(row, row * elements + at, Fold::join(total[at], group[at])), total[at] = group[at] = {};
    }
  }

  template <bool HAS_NULLS> SEQ_FN void fold() const {
    const FoldRows it = *this;
    it.elements == 1 ? it.fold_scalars<HAS_NULLS>() : it.fold_tensors<HAS_NULLS>();
  }
  SEQ_WIDE_VECTORS void fold_with_vectors() const { fold<false>(); }

  void run() const {
    if (this->nulls) fold<true>();
    else if constexpr (HAS_VECTORS<Fold>) fold_with_vectors();
    else fold<false>();
  }
};

#define SEQ_FOLDS(T) \
  SEQ_KERNEL(FoldRows<Variance<T>>) SEQ_KERNEL(FoldRows<Deviation<T>>) SEQ_KERNEL(FoldRows<ArgMin<T>>) SEQ_KERNEL(FoldRows<ArgMax<T>>)
SEQ_FOR_EACH_NUMBER(SEQ_FOLDS)
#define SEQ_SUM(T, Result) SEQ_KERNEL(FoldRows<OrderedSum<T, Result>>)
SEQ_SUM(f16, f16) SEQ_SUM(f16, f64) SEQ_SUM(f32, f32) SEQ_SUM(f32, f64) SEQ_SUM(f64, f64)
SEQ_EXPORT(NARROW_SEGMENT) SEQ_EXPORT(WIDE_SEGMENT)

}  // namespace
}  // namespace seq
