// Sparse rows to dense ones. A block owns TILE cells of the output: it finds the last entry for each of them in shared
// memory, and then writes the tile once, so no byte of the output is written twice and no race decides a value.
//
// A cell has CELL_UNITS units of UNIT bytes. `out` is aligned to 16, and TILE is a multiple of 16.
#pragma once

#include "common/densify.h"
#include "cuda/block.cuh"

namespace seq {

template <int INDEX_KIND, int UNIT, int CELL_UNITS, bool HAS_VALUES, int TILE> struct Densify : DensifyArguments {
  using Unit = typename UnitOf<UNIT>::Type;
  static constexpr int VECTOR_UNITS = 16 / UNIT;
  static constexpr int BATCH = 4;

  // Notes each entry that falls in the tile, by its number after `first_entry`, plus one.
  SEQ_FN void claim(u32* winners, i64 first_cell, int cells, i64 first_row, i64 last_row, i64 first_entry) const {
    i64 end_entry = offsets[last_row + 1];
    const i64* own_offsets = offsets + first_row;
    i32 row = 0;
    for (i64 base = first_entry + threadIdx.x; base < end_entry; base += THREADS * BATCH) {
      i64 loaded[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) loaded[at] = read_integer(indices, INDEX_KIND, lesser(base + at * THREADS, end_entry - 1));
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        i64 entry = base + at * THREADS;
        if (entry >= end_entry) break;
        row = last_where<i32>(row, i32(last_row - first_row), [&](i32 row) { return own_offsets[row] <= entry; });
        u64 cell = (first_row + row) * width + u64(loaded[at]) - first_cell;
        if (u64(loaded[at]) >= u64(width)) out_of_range->report(first_row + row);
        else if (cell < u64(cells) && atomicMax(winners + cell, u32(entry - first_entry) + 1) && duplicated) {
          duplicated->report(first_row + row);
        }
      }
    }
  }

  SEQ_FN void run() const {
    __shared__ __align__(16) u32 winners[TILE];
    i64 first_cell = i64(blockIdx.x) * TILE;
    int cells = int(lesser<i64>(TILE, rows * width - first_cell));
    i64 first_row = first_cell / width, last_row = (first_cell + cells - 1) / width, first_entry = offsets[first_row];
    for (int at = threadIdx.x; at < TILE / 4; at += THREADS) reinterpret_cast<uint4*>(winners)[at] = {0, 0, 0, 0};
    __syncthreads();
    claim(winners, first_cell, cells, first_row, last_row, first_entry);
    __syncthreads();

    const Unit* own_values = reinterpret_cast<const Unit*>(values) + first_entry * CELL_UNITS;
    auto unit_of = [&](u32 winner, u32 part) {
      Unit filled = __ldg(reinterpret_cast<const Unit*>(fill) + part);
      if constexpr (HAS_VALUES) return winner ? __ldg(own_values + i64(winner - 1) * CELL_UNITS + part) : filled;
      else return winner ? __ldg(reinterpret_cast<const Unit*>(mark) + part) : filled;
    };
    auto load_vector = [&](i64 vector) {
      if constexpr (CELL_UNITS == 1 && UNIT <= 4) {
        __align__(16) u32 own[VECTOR_UNITS];
#pragma unroll
        for (int at = 0; at < VECTOR_UNITS / 4; ++at) {
          reinterpret_cast<uint4*>(own)[at] = reinterpret_cast<const uint4*>(winners)[int(vector) * (VECTOR_UNITS / 4) + at];
        }
        return gather_vector<UNIT>([&](int at) { return unit_of(own[at], 0); });
      } else {
        return gather_vector<UNIT>([&](int at) {
          u64 unit = vector * VECTOR_UNITS + at;
          return unit_of(winners[unit / CELL_UNITS], unit % CELL_UNITS);
        });
      }
    };

    Unit* own_out = reinterpret_cast<Unit*>(out) + first_cell * CELL_UNITS;
    i64 units = i64(cells) * CELL_UNITS, vectors = units / VECTOR_UNITS;
    constexpr int IN_FLIGHT = UNIT < 4 ? UNIT : BATCH;
    for (i64 base = threadIdx.x; base < vectors; base += THREADS * IN_FLIGHT) {
      uint4 loaded[IN_FLIGHT];
#pragma unroll
      for (int at = 0; at < IN_FLIGHT; ++at) loaded[at] = load_vector(lesser(base + at * THREADS, vectors - 1));
#pragma unroll
      for (int at = 0; at < IN_FLIGHT; ++at) {
        if (base + at * THREADS < vectors) reinterpret_cast<uint4*>(own_out)[base + at * THREADS] = loaded[at];
      }
    }
    i64 unit = vectors * VECTOR_UNITS + threadIdx.x;
    if (unit < units) own_out[unit] = unit_of(winners[unit / CELL_UNITS], unit % CELL_UNITS);
  }
};

}  // namespace seq
