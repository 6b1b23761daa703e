// The backward passes of stages that move cells, and of those that sum them. Each functor writes only its own item.
//
// A grain is a run of elements that a stage moves as one. Floats are added in float64, in the order of the output.
#pragma once

#include "common/numbers.h"

namespace seq {

// The upper half of a float32.
struct bf16 {
  u16 bits;

  bf16() = default;
  SEQ_FN explicit bf16(f64 value) {
    const u32 wide = bit_cast<u32>(f32(value));
    bits = u16((wide + 0x7fff + (wide >> 16 & 1)) >> 16);
  }
  SEQ_FN operator f32() const { return bit_cast<f32>(u32(bits) << 16); }
};

template <> SEQ_FN bf16 quiet_nan<bf16>() { return bit_cast<bf16>(u16(0x7fc0)); }

// For each grain: fills it with some bits of its number.
template <class Bits> struct NumberGrains {
  i64 first;
  i64 grain;
  i64 shift;
  u64 flip;
  Bits* out;

  SEQ_FN void operator()(i64 item) const {
    const Bits bits = Bits((u64(first + item) >> shift) ^ flip);
    for (i64 element = 0; element < grain; ++element) out[item * grain + element] = bits;
  }
};

// For each grain of a result: the number of its source, or -1 for a fill, which a flip of the input does not change.
template <class Bits> struct FindSources {
  i64 grain;
  const Bits* low;
  const Bits* flipped;
  const Bits* high;  // where the numbers need more than 16 bits, and `low` has no more
  i64* sources;

  SEQ_FN void operator()(i64 item) const {
    const i64 at = item * grain;
    const u64 number = u64(low[at]) | (high ? u64(high[at]) << 16 : 0);
    sources[item] = low[at] == flipped[at] ? -1 : i64(number);
  }
};

// For each element of the input: the sum over the grains that came from it. `order` sorts `sources`, stably.
template <class T> struct SumBySource {
  i64 grain;
  i64 moved;  // at least 1
  const i64* sources;
  const u32* order;
  const T* gradient;
  T* out;

  SEQ_FN void operator()(i64 item) const {
    const i64 source = item / grain, element = item % grain;
    i64 at = last_where<i64>(0, moved, [&](i64 place) { return sources[order[place - 1]] < source; });
    f64 total = 0;
    for (; at < moved && sources[order[at]] == source; ++at) total += f64(gradient[i64(order[at]) * grain + element]);
    out[item] = rounded<T>(total);
  }
};

// For each cell: the cell of the result that it was added to, or -1. Only a row's first and last cells count.
struct FindSums {
  i64 rows;
  const i64* offsets;
  i64 first;
  i64 last;
  i64 width;            // of the result for each row: 0 where all rows share one sum
  const void* indices;  // a place in that width for each cell, or null
  i64 index_kind;
  i64* sums;

  SEQ_FN void operator()(i64 cell) const {
    const i64 row = last_where<i64>(0, rows - 1, [&](i64 at) { return offsets[at] <= cell; });
    const bool counts = cell - offsets[row] < first || offsets[row + 1] - cell <= last;
    sums[cell] = counts ? row * width + (indices ? read_integer(indices, index_kind, cell) : 0) : -1;
  }
};

// For each element of the input: the gradient of its sum, or of its mean where there are `lengths`.
template <class T> struct SpreadSums {
  i64 elements;  // in a cell
  const i64* sums;
  const i32* lengths;
  const T* gradient;
  T* out;

  SEQ_FN void operator()(i64 item) const {
    const i64 sum = sums[item / elements];
    const f64 whole = sum < 0 ? 0.0 : f64(gradient[sum * elements + item % elements]);
    out[item] = rounded<T>(lengths && sum >= 0 ? whole / f64(lengths[sum]) : whole);
  }
};

}  // namespace seq
