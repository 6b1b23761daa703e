// The selected cells' positions in their rows. A warp takes FINDER_TILE cells and marks, a bit for each cell, where rows
// start among them. A cell's position is then its distance from the last mark, so no cell searches for its row.
#pragma once

#include "common/selection.h"
#include "cuda/block.cuh"

namespace seq {

static_assert(FINDER_TILE == 32 * 32);

struct Positions : PositionsArguments {
  SEQ_FN void run() const {
    __shared__ u32 row_starts[THREADS], lists[WARPS][FINDER_TILE];
    i64 word = i64(blockIdx.x) * THREADS + threadIdx.x, tile = word / 32, first = tile * FINDER_TILE;
    if (first >= cells) return;
    int lane = threadIdx.x % 32;
    u32* marks = row_starts + threadIdx.x / 32 * 32;
    u64 own = word <= cells / 32 ? selection.words[word] : 0;
    i64 first_row = finder.tile_rows[tile], last_row = finder.tile_rows[tile + 1];
    i64* own_out = out + selection.rank(first);
    marks[lane] = 0;
    __syncwarp();
    for (i64 row = first_row + 1 + lane; row <= last_row; row += 32) {
      i64 cell = finder.offsets[row] - first;
      if (cell < FINDER_TILE) atomicOr(marks + cell / 32, 1u << cell % 32);
    }
    __syncwarp();

    // The last mark before this lane's word, counted from `first`.
    u32 starts = marks[lane], bits = u32(own);
    i32 row_start = i32(finder.offsets[first_row] - first), last = 32 * lane + 31 - __clz(starts);
    u32 earlier = __ballot_sync(ALL_LANES, starts) & ((1u << lane) - 1);
    last = __shfl_sync(ALL_LANES, last, earlier ? 31 - __clz(earlier) : 0);
    if (!earlier) last = row_start;

    u32* list = lists[threadIdx.x / 32];
    int through_own = warp_inclusive_sum(__popc(bits));
    for (int at = through_own - __popc(bits); bits; bits &= bits - 1) {
      int bit = __ffs(bits) - 1;
      u32 up_to_bit = starts << (31 - bit);
      list[at++] = up_to_bit ? __clz(up_to_bit) : 32 * lane + bit - last;
    }
    int kept = __shfl_sync(ALL_LANES, through_own, 31);
    __syncwarp();
    for (int at = lane; at < kept; at += 32) own_out[at] = list[at];
  }
};

}  // namespace seq
