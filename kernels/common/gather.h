// Cells by their positions in a row. An entry is one index, and gives one cell of the output.
#pragma once

#include "common/chain.h"
#include "common/row_index.h"

namespace seq {

// How entries are dealt to the source's rows.
enum EntryRows { ALL_IN_ROW_0, EQUAL_SHARES, BY_OFFSETS };

struct GatherArguments {
  i64 entries;
  i64 entry_rows;
  i64 share;           // for EQUAL_SHARES
  RowIndex row_index;  // for BY_OFFSETS
  const void* indices;
  i64 index_kind;
  i64 is_shared;  // there is one row of indices, for all rows
  const u8* index_nulls;
  i64 wraps;  // a negative index counts from the end
  Rows source;
  const u8* values;
  const u8* fill;  // the cell for a null index
  i64 cell_bytes;
  u8* out;
  Fault* out_of_range;  // the lowest entry

  // The source cell, or -1 for the fill. On the GPU the last three arguments are constants.
  SEQ_FN i64 source_of(i64 entry, RowCursor& cursor, i64 rows_kind, i64 kind, bool shared) const {
    i64 row = 0;
    if (rows_kind == BY_OFFSETS) row = cursor.seek(row_index, entry);
    if (rows_kind == EQUAL_SHARES) {
      if (entry >= cursor.end) cursor.row = entry / share, cursor.start = cursor.row * share, cursor.end = cursor.start + share;
      row = cursor.row;
    }
    i64 index = read_integer(indices, kind, shared ? entry - cursor.start : entry);
    i64 start = rows_kind == ALL_IN_ROW_0 ? 0 : source.start(row);
    i64 size = rows_kind == ALL_IN_ROW_0 ? source.width : source.end(row) - start;
    if (wraps && index < 0) index += size;
    if (index_nulls && index_nulls[entry]) return -1;
    if (u64(index) < u64(size)) return start + index;
    out_of_range->report(entry);
    return -1;
  }
};

}  // namespace seq
