#include "common/end_sums.h"

#include <vector>

#include "cpu/registry.h"

namespace seq {
namespace {

template <class T> struct SumEnds : EndSumArguments<T> {
  static constexpr i64 ROWS_AHEAD = 32;
  // Floats are added side by side from this many elements in a cell.
  static constexpr i64 MANY_ELEMENTS = 8;

  // Calls `add(end, cell)` for each cell at a row's start, which is end 0, and at its end.
  template <class Add> SEQ_FN void for_each_cell(i64 elements, Add add) const {
    for (i64 row = 0; row < this->rows; ++row) {
      // Each row's ends are a cache miss, and the next row's start lies beside this one's end.
      const T* ahead = this->values + this->offsets[lesser(row + ROWS_AHEAD, this->rows)] * elements;
      __builtin_prefetch(ahead - elements), __builtin_prefetch(ahead);
      i64 start = this->offsets[row], end = this->offsets[row + 1];
      if (!this->accepts(row, end - start)) continue;
      for (i64 cell = start; cell < start + this->before; ++cell) add(0, cell);
      for (i64 cell = end - this->after; cell < end; ++cell) add(1, cell);
    }
  }

  SEQ_FN void add_in_turn(RunningSum<T>* running, i64 elements, const u8* nulls) const {
    for_each_cell(elements, [&](i64 end, i64 cell) __attribute__((always_inline)) {
      for (i64 at = 0; at < elements; ++at) {
        const i64 index = cell * elements + at, sum = end * elements + at;
        if (!nulls || !nulls[index]) running[sum].add(this->values[index], this->sums + sum);
      }
    });
    for (i64 sum = 0; sum < 2 * elements; ++sum) running[sum].hand_over(this->sums + sum);
  }

  // Returns whether any of the values is `left` over.
  SEQ_FN static bool try_add(RunningSum<T>* __restrict running, const T* values, i64 count, f64* __restrict left) {
    i64 misses = 0;
    for (i64 at = 0; at < count; ++at) {
      const f64 value = values[at];
      const bool is_added = running[at].try_add(value);
      left[at] = is_added ? 0 : value, misses += !is_added;
    }
    return misses;
  }

  SEQ_FN void add_side_by_side(RunningSum<T>* running, i64 elements) const {
    std::vector<f64> left(elements);
    for_each_cell(elements, [&](i64 end, i64 cell) __attribute__((always_inline)) {
      if (!try_add(running + end * elements, this->values + cell * elements, elements, left.data())) return;
      for (i64 at = 0; at < elements; ++at) this->sums[end * elements + at].add(left[at]);
    });
    for (i64 sum = 0; sum < 2 * elements; ++sum) running[sum].hand_over(this->sums + sum);
  }

  SEQ_WIDE_VECTORS void run() const {
    const SumEnds it = *this;
    if (it.elements == 1 && !it.nulls) {
      RunningSum<T> in_registers[2] = {};
      return it.add_in_turn(in_registers, 1, nullptr);
    }
    std::vector<RunningSum<T>> running(2 * it.elements);
    if constexpr (IS_FLOAT<T>) {
      if (it.elements >= MANY_ELEMENTS && !it.nulls) return it.add_side_by_side(running.data(), it.elements);
    }
    it.add_in_turn(running.data(), it.elements, it.nulls);
  }
};

#define SEQ_SUM_ENDS(T) SEQ_KERNEL(SumEnds<T>)
SEQ_FOR_EACH_NUMBER(SEQ_SUM_ENDS)

}  // namespace
}  // namespace seq
