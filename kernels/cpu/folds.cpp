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
    const u8* next_run = reinterpret_cast<const u8*>(this->values + first + count * elements);
    for (; !this->nulls && element + LANES <= elements; element += LANES) {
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

  void run() const {
    const i64 elements = this->elements, segment_cells = this->segment_cells;
    std::vector<State> segment(elements), group(elements), total(elements);
    for (i64 row = 0; row < this->rows; ++row) {
      const i64 start = this->offsets[row], length = this->offsets[row + 1] - start;
      if (elements == 1 && length <= segment_cells) {
        this->finish(row, row, of_scalars(start, 0, length));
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

  void run() const { this->nulls ? scan<true>() : scan<false>(); }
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
