// The digest of each row of cells. A warp takes ROW_INDEX_TILE cells, whatever rows they are in, and adds their terms
// to their rows' sums, which start as zeros. There is at least one cell.
#pragma once

#include "common/digest.h"
#include "common/row_index.h"
#include "cuda/block.cuh"

namespace seq {

template <int KIND> struct SumTerms {
  // In a tile with more rows, each lane goes through cells of its own.
  static constexpr int MOST_SHARED_ROWS = 32;

  i64 count;
  RowIndex row_index;
  const void* cells;
  Digest* sums;

  SEQ_FN void add(i64 row, Digest sum) const { atomicAdd(&sums[row].low, sum.low), atomicAdd(&sums[row].high, sum.high); }

  SEQ_FN Digest sum_of(i64 row_start, i64 first, i64 last, int step) const {
    Digest sum{};
#pragma unroll 4
    for (i64 cell = first; cell < last; cell += step) sum += term(cell - row_start, digest_at(cells, KIND, cell));
    return sum;
  }

  SEQ_FN void run() const {
    const i64 tile = i64(blockIdx.x) * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    i64 cell = tile * ROW_INDEX_TILE;
    if (cell >= count) return;
    const bool is_shared = row_index.tile_rows[tile + 1] - row_index.tile_rows[tile] <= MOST_SHARED_ROWS;
    const int share = is_shared ? ROW_INDEX_TILE : ROW_INDEX_TILE / 32;
    if (!is_shared) cell += lane * share;
    const i64 end = lesser(cell + share, count);
    RowCursor cursor;
    while (cell < end) {
      const i64 row = cursor.seek(row_index, cell), last = lesser(cursor.end, end);
      if (is_shared) {
        const Digest own = sum_of(cursor.start, cell + lane, last, 32);
        const Digest sum{warp_sum(own.low), warp_sum(own.high)};
        if (lane == 0) add(row, sum);
      } else {
        add(row, sum_of(cursor.start, cell, last, 1));
      }
      cell = last;
    }
  }
};

}  // namespace seq
