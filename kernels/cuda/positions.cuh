// Cells' positions in their rows. A warp takes ROW_INDEX_TILE cells and marks, a bit for each cell, where rows start among
// them. A cell's position is then its distance from the last mark, so no cell searches for its row.
#pragma once

#include "common/pieces.h"
#include "common/selection.h"
#include "cuda/block.cuh"

namespace seq {

static_assert(ROW_INDEX_TILE == 32 * 32);

// The marks of 32 cells.
struct RowStarts {
  u32 bits;
  i32 earlier;  // the position of the first of them, unless it has a mark

  SEQ_FN i32 position(int bit) const {
    u32 up_to_bit = bits << (31 - bit);
    return up_to_bit ? __clz(up_to_bit) : earlier + bit;
  }

  // Each lane's share of its warp's tile. The whole warp calls it.
  SEQ_FN static RowStarts of_tile(const RowIndex& row_index, i64 tile) {
    __shared__ u32 all_marks[THREADS];
    int lane = threadIdx.x % 32;
    u32* marks = all_marks + threadIdx.x / 32 * 32;
    i64 first = tile * ROW_INDEX_TILE, first_row = row_index.tile_rows[tile], last_row = row_index.tile_rows[tile + 1];
    marks[lane] = 0;
    __syncwarp();
    for (i64 row = first_row + 1 + lane; row <= last_row; row += 32) {
      i64 cell = row_index.offsets[row] - first;
      if (cell < ROW_INDEX_TILE) atomicOr(marks + cell / 32, 1u << cell % 32);
    }
    __syncwarp();
    u32 bits = marks[lane], marked = __ballot_sync(ALL_LANES, bits) & ((1u << lane) - 1);
    i64 last = __shfl_sync(ALL_LANES, 32 * lane + 31 - __clz(bits), marked ? 31 - __clz(marked) : 0);
    return {bits, i32(32 * lane - (marked ? last : row_index.offsets[first_row] - first))};
  }
};

// Of the selected cells.
struct Positions : PositionsArguments {
  SEQ_FN void run() const {
    __shared__ u32 lists[WARPS][ROW_INDEX_TILE];
    i64 word = i64(blockIdx.x) * THREADS + threadIdx.x, tile = word / 32, first = tile * ROW_INDEX_TILE;
    if (first >= cells) return;
    u32 bits = word <= cells / 32 ? u32(selection.words[word]) : 0;
    i64* own_out = out + selection.rank(first);
    RowStarts starts = RowStarts::of_tile(row_index, tile);
    u32* list = lists[threadIdx.x / 32];
    int through_own = warp_inclusive_sum(__popc(bits));
    for (int at = through_own - __popc(bits); bits; bits &= bits - 1) list[at++] = starts.position(__ffs(bits) - 1);
    int kept = __shfl_sync(ALL_LANES, through_own, 31);
    __syncwarp();
    for (int at = threadIdx.x % 32; at < kept; at += 32) own_out[at] = list[at];
  }
};

// `out` is aligned to 16.
struct PiecePositions : PiecePositionsArguments {
  static constexpr int LANES = 4;

  SEQ_FN void run() const {
    i64 tile = i64(blockIdx.x) * WARPS + threadIdx.x / 32, first = tile * ROW_INDEX_TILE;
    if (first >= cells) return;
    RowStarts own = RowStarts::of_tile(row_index, tile);
    u32 lane = threadIdx.x % 32, every = period ? u32(period) : ~0u, phase = period ? u32(first % period) : 1u << 31;
#pragma unroll
    for (u32 round = 0; round < ROW_INDEX_TILE / (32 * LANES); ++round) {
      u32 at = (32 * round + lane) * LANES;
      RowStarts starts{__shfl_sync(ALL_LANES, own.bits, at / 32), __shfl_sync(ALL_LANES, own.earlier, at / 32)};
      Pack<i32, LANES> positions;
      u32 since_cut = (phase + at) % every;
#pragma unroll
      for (int each = 0; each < LANES; ++each) {
        positions.lanes[each] = lesser<u32>(starts.position(at % 32 + each), since_cut);
        if (++since_cut == every) since_cut = 0;
      }
      if (first + at + LANES <= cells) {
        positions.store(out + first + at);
        continue;
      }
#pragma unroll
      for (int each = 0; each < LANES; ++each) {
        if (first + at + each < cells) out[first + at + each] = positions.lanes[each];
      }
    }
  }
};

}  // namespace seq
