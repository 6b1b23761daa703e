// An index from cells to their rows, for kernels that go through the cells.
#pragma once

#include "common/base.h"

namespace seq {

constexpr int ROW_INDEX_TILE = 1024;

struct RowIndex {
  const i64* offsets;
  const i64* tile_rows;  // the row of every ROW_INDEX_TILE-th cell, and one more
};

// Called once for each entry of `tile_rows`. There is at least one row.
struct FindTileRow {
  i64 rows;
  const i64* offsets;
  i64* tile_rows;

  SEQ_FN void operator()(i64 tile) const {
    tile_rows[tile] = last_where<i64>(0, rows - 1, [&](i64 row) { return offsets[row] <= tile * ROW_INDEX_TILE; });
  }
};

struct RowCursor {
  i64 row = -1, start = 0, end = 0;

  // The cells must exist, and come in rising order.
  SEQ_FN i64 seek(const RowIndex& row_index, i64 cell) {
    if (cell < end) return row;
    const i64* offsets = row_index.offsets;
    row = greater(row + 1, row_index.tile_rows[cell / ROW_INDEX_TILE]);
    if (offsets[row + 1] <= cell) {
      i64 last = row_index.tile_rows[cell / ROW_INDEX_TILE + 1];
      row = last_where(row + 1, last, [&](i64 row) { return offsets[row] <= cell; });
    }
    start = offsets[row], end = offsets[row + 1];
    return row;
  }
};

}  // namespace seq
