// Sparse rows to dense ones. A block owns a tile of the output and settles it in shared memory, so no byte of the output
// is written twice, and no race decides a value. `out` is aligned to 16, and a tile's cells are a multiple of 16.
#pragma once

#include "common/densify.h"
#include "cuda/block.cuh"

namespace seq {

// For cells of one UNIT: the tile is filled, and the entries are scattered into it. It lies in at most ROWS rows.
template <int INDEX_KIND, int UNIT, bool HAS_VALUES, int TILE_BYTES, int ROWS, int BATCH, int BLOCKS>
struct Densify : DensifyArguments {
  using Unit = typename UnitOf<UNIT>::Type;
  static constexpr int MIN_BLOCKS = BLOCKS;

  i64 tile_cells;

  // Entries are counted from the first row's first, and cells from the tile's first.
  struct Tile {
    i64 first_row, first_entry;
    u32 skipped;  // the first row's cells before the tile
    i32 rows, cells;
    Unit* staged;
    const u32* starts;
  };

  // One that is out of range becomes `width` or more.
  SEQ_FN u32 index_of(const Tile& tile, u32 entry) const {
    i64 index = read_integer(indices, INDEX_KIND, tile.first_entry + entry);
    return INDEX_KIND == 8 || INDEX_KIND == -8 ? u32(lesser(u64(index), u64(width))) : u32(index);
  }
  SEQ_FN Unit value_of(const Tile& tile, u32 entry) const {
    return __ldg(HAS_VALUES ? reinterpret_cast<const Unit*>(values) + tile.first_entry + entry : reinterpret_cast<const Unit*>(mark));
  }
  SEQ_FN i32 cell_of(const Tile& tile, i32 row, u32 index) const {
    u32 cell = row * u32(width) + index - tile.skipped;
    return index < u32(width) && cell < u32(tile.cells) ? i32(cell) : -1;
  }

  // Returns whether this thread met an index for the second time. Which entry then stands there is left to chance.
  SEQ_FN bool scatter(const Tile& tile, u32* seen) const {
    bool has_duplicates = false;
    u32 entries = tile.starts[tile.rows];
    i32 row = 0;
    for (u32 base = threadIdx.x; base < entries; base += THREADS * BATCH) {
      u32 at_indices[BATCH];
      Unit at_values[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        u32 entry = lesser(base + at * THREADS, entries - 1);
        at_indices[at] = index_of(tile, entry), at_values[at] = value_of(tile, entry);
      }
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        u32 entry = base + at * THREADS;
        if (entry >= entries) break;
        if (entry >= tile.starts[row + 1]) row = last_where(row + 1, tile.rows - 1, [&](i32 row) { return tile.starts[row] <= entry; });
        if (at_indices[at] >= u32(width)) out_of_range->report(tile.first_row + row);
        i32 cell = cell_of(tile, row, at_indices[at]);
        if (cell < 0) continue;
        tile.staged[cell] = at_values[at];
        if ((HAS_VALUES || duplicated) && atomicOr(seen + cell / 32, 1u << cell % 32) >> cell % 32 & 1) {
          has_duplicates = true;
          if (duplicated) duplicated->report(tile.first_row + row);
        }
      }
    }
    return has_duplicates;
  }

  // A warp goes through a row's entries in order, and of the lanes with one index only the last writes.
  SEQ_FN void scatter_in_order(const Tile& tile) const {
    int lane = threadIdx.x % 32;
    for (i32 row = threadIdx.x / 32; row < tile.rows; row += WARPS) {
      for (u32 base = tile.starts[row], end = tile.starts[row + 1]; base < end; base += 32) {
        i32 cell = base + lane < end ? cell_of(tile, row, index_of(tile, base + lane)) : -1;
        if (__match_any_sync(ALL_LANES, cell) >> lane == 1 && cell >= 0) tile.staged[cell] = value_of(tile, base + lane);
        __syncwarp();
      }
    }
  }

  SEQ_FN void run() const {
    __shared__ uint4 staged[TILE_BYTES / 16];
    __shared__ u32 seen[TILE_BYTES / UNIT / 32], starts[ROWS + 1], has_duplicates;
    i64 first_cell = blockIdx.x * tile_cells, first_row = first_cell / width;
    i32 cells = i32(lesser(tile_cells, rows * width - first_cell));
    u32 skipped = u32(first_cell - first_row * width);
    Tile tile{first_row, offsets[first_row], skipped, i32((skipped + cells - 1) / u32(width) + 1), cells, reinterpret_cast<Unit*>(staged), starts};
    for (int row = threadIdx.x; row <= tile.rows; row += THREADS) starts[row] = u32(offsets[first_row + row] - tile.first_entry);
    uint4 filled = __ldg(reinterpret_cast<const uint4*>(fill));
    for (int at = threadIdx.x; at < TILE_BYTES / 16; at += THREADS) staged[at] = filled;
    for (int at = threadIdx.x; at < TILE_BYTES / UNIT / 32; at += THREADS) seen[at] = 0;
    if (threadIdx.x == 0) has_duplicates = 0;
    __syncthreads();
    if (scatter(tile, seen)) has_duplicates = 1;
    __syncthreads();
    if (HAS_VALUES && has_duplicates) {
      scatter_in_order(tile);
      __syncthreads();
    }

    Unit* own = reinterpret_cast<Unit*>(out) + first_cell;
    int vectors = cells * UNIT / 16, cell = vectors * (16 / UNIT) + threadIdx.x;
    for (int at = threadIdx.x; at < vectors; at += THREADS) reinterpret_cast<uint4*>(own)[at] = staged[at];
    if (cell < cells) own[cell] = tile.staged[cell];
  }
};

// For cells of CELL_UNITS units: shared memory holds the number of each of TILE cells' last entry.
template <int INDEX_KIND, int UNIT, int CELL_UNITS, int TILE> struct DensifyTensors : DensifyArguments {
  static constexpr int MIN_BLOCKS = 6;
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
      const Unit* cell = values ? own_values + i64(winner - 1) * CELL_UNITS : reinterpret_cast<const Unit*>(mark);
      return __ldg((winner ? cell : reinterpret_cast<const Unit*>(fill)) + part);
    };
    auto load_vector = [&](i64 vector) {
      return gather_vector<UNIT>([&](int at) {
        u64 unit = vector * VECTOR_UNITS + at;
        return unit_of(winners[unit / CELL_UNITS], unit % CELL_UNITS);
      });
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
