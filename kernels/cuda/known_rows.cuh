// Rows whose kind is known at compile time. Telling the kinds apart would cost a short row more than its cells do.
// `first` is a block's, and `row` counts from there.
#pragma once

#include "common/chain.h"
#include "cuda/block.cuh"

namespace seq {

struct EvenRows : Rows {
  static constexpr bool CONTIGUOUS = true;

  SEQ_FN i64 start(i64 first, u32 row = 0) const { return (first + row) * width; }
  SEQ_FN i64 length(i64, u32 = 0) const { return width; }
  SEQ_FN void prefetch(i64, i64) const {}
};

struct OffsetRows : Rows {
  static constexpr bool CONTIGUOUS = true;

  SEQ_FN i64 start(i64 first, u32 row = 0) const { return __ldg(starts + first + row); }
  SEQ_FN i64 length(i64 first, u32 row = 0) const { return __ldg(starts + first + row + 1) - start(first, row); }
  SEQ_FN void prefetch(i64 first, i64 count) const { seq::prefetch(starts + first, count); }
};

struct ScatteredRows : OffsetRows {
  static constexpr bool CONTIGUOUS = false;

  SEQ_FN i64 length(i64 first, u32 row = 0) const { return __ldg(ends + first + row) - start(first, row); }
};

}  // namespace seq
