// What the two ways to write a tile of a fused chain's output share.
//
// Data moves in units of UNIT bytes, to which `values` and the fills are aligned. A cell has CELL_UNITS of them. `out` is
// aligned to 16 and overlaps nothing. `values` may be null where no cell comes from it.
#pragma once

#include "cuda/chain.cuh"
#include "cuda/tiles.cuh"

namespace seq {

template <class Steps, int UNIT, int CELL_UNITS> struct MoveArguments {
  using Unit = typename UnitOf<UNIT>::Type;
  static constexpr int VECTOR_UNITS = 16 / UNIT;
  static constexpr int CELL_BYTES = CELL_UNITS * UNIT;

  Rows source;
  const u8* values;
  Unit* out;
  Rows target;
  CellMap map;
  const TileStart* tiles;
  Steps chain;

  // A tile counts its units from `origin`, which is aligned, and its cells from the one that `origin` lies in.
  struct Tile {
    TileStart begin, end;

    SEQ_FN i64 origin() const { return begin.unit & -i64(TILE_ALIGNMENT / UNIT); }
    SEQ_FN int low() const { return int(begin.unit - origin()); }
    SEQ_FN int high() const { return int(end.unit - origin()); }
    SEQ_FN int first_vector() const { return (low() + VECTOR_UNITS - 1) / VECTOR_UNITS; }
    SEQ_FN int end_vector() const { return high() / VECTOR_UNITS; }
  };

  // A thread for each row traces the chain, and calls `visit(first cell, first source cell, run)` for each run in the tile.
  template <class Visit> SEQ_FN void for_each_run(const Tile& tile, Visit visit) const {
    i64 origin = tile.origin() / CELL_UNITS, low = tile.begin.unit / CELL_UNITS, high = (tile.end.unit + CELL_UNITS - 1) / CELL_UNITS;
    for (i64 row = tile.begin.row + threadIdx.x; row <= tile.end.row; row += THREADS) {
      i64 to = target.start(row), to_end = target.end(row), from = source.start(row), from_end = source.end(row);
      i32 position = i32(greater(low, to) - to), end = i32(lesser(high, to_end) - to), first_cell = i32(to - origin);
      if (position >= end) continue;
      Layout layouts[Steps::STEPS];
      bool is_sound = chain.all_layouts(row, from_end - from, layouts);
      do {
        // In rows of one width, a refused row has cells too. They are never used, and get what `out` happens to hold.
        Run run{position, end - position, is_sound, reinterpret_cast<const u8*>(out)};
#pragma unroll
        for (int step = Steps::STEPS - 1; step >= 0; --step) {
          if (run.direction) trace(layouts[step], chain.steps[step].fill, run);
        }
        visit(first_cell + position, from + run.position, run);
        position += run.count;
      } while (position < end);
    }
  }

  // Writes `read(unit)` to the parts of a vector at either end, which the tile shares with its neighbours.
  template <class Read> SEQ_FN void write_edges(const Tile& tile, Read read) const {
    if (threadIdx.x >= 32) return;
    int head_end = lesser(tile.first_vector() * VECTOR_UNITS, tile.high()), lane = threadIdx.x % 16;
    int unit = threadIdx.x < 16 ? tile.low() + lane : greater(tile.end_vector() * VECTOR_UNITS, head_end) + lane;
    if (unit < (threadIdx.x < 16 ? head_end : tile.high())) out[tile.origin() + unit] = read(unit);
  }
};

}  // namespace seq
