// Selecting cells, and copying the selected ones together. A block takes SELECTION_TILE cells, and each warp 1024 of
// them: as it goes through them 32 at a time, lane i keeps the i-th word of bits.
#pragma once

#include "common/selection.h"
#include "cuda/block.cuh"

namespace seq {

static_assert(SELECTION_TILE == THREADS * 32);

// Copies one warp's selected cells, of CELL_UNITS units each. `rank` is that of the lane's word.
template <int UNIT, int CELL_UNITS> SEQ_FN void compact_warp(const Plane& plane, i64 first_cell, u32 bits, i64 rank) {
  using Unit = typename UnitOf<UNIT>::Type;
  constexpr int BATCH = UNIT == 16 ? 4 : 8;
  int lane = threadIdx.x % 32;
  i64 warp_rank = __shfl_sync(ALL_LANES, rank, 0);
  i32 own_rank = i32(rank - warp_rank);
  const Unit* source = reinterpret_cast<const Unit*>(plane.source) + first_cell * CELL_UNITS;
  Unit* out = reinterpret_cast<Unit*>(plane.out) + warp_rank * CELL_UNITS;
#pragma unroll 1
  for (i64 base = 0; base < 32LL * CELL_UNITS; base += BATCH) {
    Unit loaded[BATCH];
    i64 places[BATCH];
#pragma unroll
    for (int at = 0; at < BATCH; ++at) {
      u64 unit = (base + at) * 32 + lane;
      u32 cell = u32(unit / CELL_UNITS);
      u32 up_to_cell = __shfl_sync(ALL_LANES, bits, cell / 32) << (31 - cell % 32);
      i32 place = __shfl_sync(ALL_LANES, own_rank, cell / 32) + __popc(up_to_cell) - 1;
      places[at] = up_to_cell >> 31 ? i64(place) * CELL_UNITS + i64(unit % CELL_UNITS) : -1;
      if (places[at] >= 0) loaded[at] = __ldg(source + unit);
    }
#pragma unroll
    for (int at = 0; at < BATCH; ++at) {
      if (places[at] >= 0) out[places[at]] = loaded[at];
    }
  }
}

// Makes a selection. With a UNIT, it also compacts one plane, while the cells that the predicate read are in the cache.
template <class Predicate, int UNIT, int CELL_UNITS> struct Select {
  i64 cells;
  Selection selection;
  i64* total;
  GridSum grid_sum;
  Plane plane;
  Predicate keeps;

  SEQ_FN void run() const {
    constexpr int BATCH = 16;
    i64 tile = grid_sum.take_tile(), warp_cell = tile * SELECTION_TILE + threadIdx.x / 32 * 1024;
    int lane = threadIdx.x % 32;
    u32 bits = 0;
    if (warp_cell + 1024 <= cells) {
#pragma unroll 1
      for (int base = 0; base < 32; base += BATCH) {
        bool kept[BATCH];
#pragma unroll
        for (int at = 0; at < BATCH; ++at) kept[at] = keeps(warp_cell + lane + (base + at) * 32);
#pragma unroll
        for (int at = 0; at < BATCH; ++at) {
          u32 word = __ballot_sync(ALL_LANES, kept[at]);
          if (lane == base + at) bits = word;
        }
      }
    } else {
#pragma unroll 1
      for (int at = 0; at < 32; ++at) {
        i64 cell = warp_cell + lane + at * 32;
        u32 word = __ballot_sync(ALL_LANES, cell < cells && keeps(cell));
        if (lane == at) bits = word;
      }
    }

    int in_tile, before = block_exclusive_sum(__popc(bits), in_tile);
    i64 word = tile * THREADS + threadIdx.x;
    if (word <= cells / 32) selection.words[word] = u64(before) << 32 | bits;
    i64 tile_rank = grid_sum.before(tile, in_tile);
    if (threadIdx.x == 0) {
      selection.tile_ranks[tile] = tile_rank;
      if (tile == gridDim.x - 1) *total = tile_rank + in_tile;
    }
    if constexpr (UNIT != 0) compact_warp<UNIT, CELL_UNITS>(plane, warp_cell, bits, tile_rank + before);
  }
};

// Compacts a plane of narrow cells by a selection that exists.
template <int UNIT, int CELL_UNITS> struct Compact {
  i64 cells;
  Selection selection;
  Plane plane;

  SEQ_FN void run() const {
    i64 at = i64(blockIdx.x) * THREADS + threadIdx.x;
    u64 word = at <= cells / 32 ? selection.words[at] : 0;
    i64 rank = selection.tile_ranks[blockIdx.x] + i64(word >> 32);
    compact_warp<UNIT, CELL_UNITS>(plane, at / 32 * 1024, u32(word), rank);
  }
};

// The same for wide cells, where a tile of the selection would be too much for one block. A block takes 1024 units.
template <int UNIT, int CELL_UNITS> struct CompactWide {
  i64 cells;
  Selection selection;
  Plane plane;

  SEQ_FN void run() const {
    using Unit = typename UnitOf<UNIT>::Type;
    constexpr int BATCH = 4;
    Unit loaded[BATCH];
    i64 places[BATCH];
#pragma unroll
    for (int at = 0; at < BATCH; ++at) {
      u64 unit = (u64(blockIdx.x) * BATCH + at) * THREADS + threadIdx.x;
      i64 cell = lesser<i64>(unit / CELL_UNITS, cells);
      bool kept = selection.words[cell / 32] >> cell % 32 & 1;
      places[at] = kept ? selection.rank(cell) * CELL_UNITS + i64(unit % CELL_UNITS) : -1;
      if (kept) loaded[at] = __ldg(reinterpret_cast<const Unit*>(plane.source) + unit);
    }
#pragma unroll
    for (int at = 0; at < BATCH; ++at) {
      if (places[at] >= 0) reinterpret_cast<Unit*>(plane.out)[places[at]] = loaded[at];
    }
  }
};

}  // namespace seq
