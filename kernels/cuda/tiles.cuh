// Cuts an output into tiles of equal work. A row counts as well as its cells, so that neither a giant row nor a
// million empty ones give a block more than its share.
#pragma once

#include "common/chain.h"
#include "cuda/block.cuh"

namespace seq {

struct TileStart {
  i64 row;
  i64 unit;  // counted from the start of the output
};

// Called once for each tile, and once for the end of the last. Tiles past the end of the output are empty.
// A tile has at most tile_work + alignment units, in at most tile_work / row_work + 1 rows.
struct FindTile {
  i64 rows;
  Rows target;  // rows that follow one another
  i64 cell_units;
  i64 row_work;
  i64 tile_work;
  i64 alignment;  // TILE_ALIGNMENT in units
  TileStart* starts;

  SEQ_FN void operator()(i64 tile) const {
    i64 work = tile * tile_work;
    i64 row = last_where<i64>(0, lesser(rows - 1, work / row_work), [&](i64 row) {
      return target.start(row) * cell_units + row * row_work <= work;
    });
    i64 aligned = (work - row * row_work) & -alignment;
    starts[tile] = {row, clamp(aligned, target.start(row) * cell_units, target.end(row) * cell_units)};
  }
};

}  // namespace seq
