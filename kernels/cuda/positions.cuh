// The selected cells' positions in their rows. A warp takes FINDER_TILE cells and marks, a bit for each cell, where rows
// start among them. A cell's position is then its distance from the last mark, so no cell searches for its row.
#pragma once

#include "common/selection.h"
#include "cuda/block.cuh"

namespace seq {

static_assert(FINDER_TILE == 32 * 32);

struct Positions : PositionsArguments {
  SEQ_FN void run() const {
    __shared__ u32 row_starts[THREADS];
    i64 word = i64(blockIdx.x) * THREADS + threadIdx.x, tile = word / 32, first = tile * FINDER_TILE;
    if (first >= cells) return;
    int lane = threadIdx.x % 32;
    u32* marks = row_starts + threadIdx.x / 32 * 32;
    u64 own = word <= cells / 32 ? selection.words[word] : 0;
    i64 first_row = finder.tile_rows[tile], last_row = finder.tile_rows[tile + 1];
    marks[lane] = 0;
    __syncwarp();
    for (i64 row = first_row + 1 + lane; row <= last_row; row += 32) {
      i64 cell = finder.offsets[row] - first;
      if (cell < FINDER_TILE) atomicOr(marks + cell / 32, 1u << cell % 32);
    }
    __syncwarp();

    i64* next = out + selection.tile_ranks[blockIdx.x] + __shfl_sync(ALL_LANES, u32(own >> 32), 0);
    u32 up_to_lane = ~0u >> (31 - lane), carried = u32(first - finder.offsets[first_row]);
#pragma unroll 8
    for (int at = 0; at < 32; ++at) {
      u32 kept = __shfl_sync(ALL_LANES, u32(own), at), starts = marks[at];
      u32 position = starts & up_to_lane ? lane - 31 + __clz(starts & up_to_lane) : carried + lane;
      if (kept >> lane & 1) next[__popc(kept & up_to_lane) - 1] = position;
      next += __popc(kept);
      carried = starts ? __clz(starts) + 1 : carried + 32;
    }
  }
};

}  // namespace seq
