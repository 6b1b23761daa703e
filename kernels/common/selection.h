// A selection says which cells are kept, and how many are kept before any cell.
#pragma once

#include "common/row_index.h"

namespace seq {

// Both arrays cover one cell more than there are, so that the end of the last row has a rank.
struct Selection {
  u64* words;       // for 32 cells: their bits, and above them how many their span keeps before them
  i64* span_ranks;  // how many are kept before each span
  i64 span_shift;   // a span has 2^span_shift cells

  SEQ_FN i64 rank(i64 cell) const {
    u64 word = words[cell / 32];
    return span_ranks[cell >> span_shift] + i64(word >> 32) + count_bits(u32(word) & ((1u << cell % 32) - 1));
  }
};

// Cells to copy where they are selected.
struct Compaction {
  const u8* source;
  u8* out;
  i64 cell_bytes;
};

// For each selected cell, its position in its row.
struct PositionsArguments {
  i64 cells;
  Selection selection;
  RowIndex row_index;
  i64* out;
};

// A predicate: whether a cell differs from `value`. NaN equals NaN, -0.0 equals 0.0, and a null equals only a null.
// `Bits` is the unsigned type of an element's size.
template <class Bits, bool PLAIN> struct Differs {
  const Bits* values;
  const u8* nulls;
  const Bits* value;
  const u8* value_nulls;
  i64 cell_elements;
  u64 infinity;  // the bits of a float type's infinity, and 0 for other types

  SEQ_FN bool bits_differ(Bits a, Bits b) const {
    Bits size_a = a & Bits(~Bits(0)) >> 1, size_b = b & Bits(~Bits(0)) >> 1;
    // No branches: which cells are kept is hard to predict.
    bool equal_floats = ((size_a | size_b) == 0) | ((size_a > Bits(infinity)) & (size_b > Bits(infinity)));
    return (a != b) & !((infinity != 0) & equal_floats);
  }

  SEQ_FN bool element_differs(i64 at, i64 element) const {
    bool is_null = nulls && nulls[at], wants_null = value_nulls && value_nulls[element];
    return is_null ? !wants_null : wants_null || bits_differ(values[at], value[element]);
  }

  // PLAIN: a cell is one element, and nothing is null.
  SEQ_FN bool operator()(i64 cell) const {
    if constexpr (PLAIN) return bits_differ(values[cell], value[0]);
    for (i64 element = 0; element < cell_elements; ++element) {
      if (element_differs(cell * cell_elements + element, element)) return true;
    }
    return false;
  }
};

// Called once for each offset: the offsets of the rows once they hold only their selected cells.
struct SelectedOffsets {
  Selection selection;
  const i64* offsets;
  i64* out;

  SEQ_FN void operator()(i64 row) const { out[row] = selection.rank(offsets[row]); }
};

// Called once for each row: its length without the unselected cells at its end, or with `from_left` at its start.
struct StrippedLengths {
  Selection selection;
  const i64* offsets;
  i64 from_left;
  i64* lengths;

  SEQ_FN void operator()(i64 row) const {
    i64 begin = offsets[row], end = offsets[row + 1], edge = selection.rank(from_left ? begin : end);
    i64 stripped = last_where<i64>(0, end - begin, [&](i64 count) {
      return selection.rank(from_left ? begin + count : end - count) == edge;
    });
    lengths[row] = end - begin - stripped;
  }
};

}  // namespace seq
