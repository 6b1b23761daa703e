#include "common/end_sums.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/registry.h"

namespace seq {
namespace {

template <class T> struct SumEnds : EndSumArguments<T> {
  static constexpr i64 ROWS_AHEAD = 32;
  // Floats are added side by side from this many elements in a cell.
  static constexpr i64 MANY_ELEMENTS = 8;
  // They are taken in blocks of 2^BLOCK_BITS cells.
  static constexpr int BLOCK_BITS = 5;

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

  // Adds a value to each of one end's sums. `left` is scratch.
  template <class Value> SEQ_FN void add_cell(RunningSum<T>* running, i64 end, const Value* cell, f64* __restrict left) const {
    const i64 elements = this->elements;
    RunningSum<T>* __restrict own = running + end * elements;
    i64 misses = 0;
    for (i64 at = 0; at < elements; ++at) {
      const f64 value = cell[at];
      const bool is_added = own[at].try_add(value);
      left[at] = is_added ? 0 : value, misses += !is_added;
    }
    for (i64 at = 0; misses && at < elements; ++at) this->sums[end * elements + at].add(left[at]);
  }

  // Sums a block of narrow floats in plain float64. Returns whether their exponents lie so close that this was exact.
  SEQ_FN bool sum_block(const T* const* cells, i64 count, f64* __restrict sums) const {
    const i64 elements = this->elements;
    u32 least = ~0u, most = 0;
    std::fill_n(sums, elements, 0.0);
    for (i64 cell = 0; cell < count; ++cell) {
      const T* values = cells[cell];
      for (i64 at = 0; at < elements; ++at) {
        const f32 value = values[at];
        const u32 size = bit_cast<u32>(value) & 0x7fffffff;
        // A zero wraps round, and so does not count as small.
        sums[at] += value, least = lesser(least, size - 1), most = greater(most, size);
      }
    }
    // A float64 has 53 bits: a float32's 24, the spread of the exponents, and the block's carries.
    return most < 0x7f800000 && int(most >> 23) - int(least >> 23) <= 53 - 24 - BLOCK_BITS;
  }

  SEQ_FN void add_side_by_side(RunningSum<T>* running, i64 elements) const {
    std::vector<f64> left(elements), block_sums(elements);
    const T* blocks[2][1 << BLOCK_BITS];
    i64 counts[2] = {};
    const auto add_block = [&](i64 end) __attribute__((always_inline)) {
      const i64 count = std::exchange(counts[end], 0);
      if constexpr (sizeof(T) < 8) {
        if (sum_block(blocks[end], count, block_sums.data())) return add_cell(running, end, block_sums.data(), left.data());
      }
      for (i64 cell = 0; cell < count; ++cell) add_cell(running, end, blocks[end][cell], left.data());
    };
    for_each_cell(elements, [&](i64 end, i64 cell) __attribute__((always_inline)) {
      const T* values = blocks[end][counts[end]] = this->values + cell * elements;
      // The cell is read only when its block is full, so there is time to fetch its first cache lines.
      for (i64 at = 0; at < lesser<i64>(elements, 512 / sizeof(T)); at += 64 / sizeof(T)) __builtin_prefetch(values + at);
      if (++counts[end] == 1 << BLOCK_BITS) add_block(end);
    });
    for (i64 end = 0; end < 2; ++end) add_block(end);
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
