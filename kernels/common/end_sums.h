// Sums of the cells at the start and at the end of all rows, for each element of the cell.
#pragma once

#include "common/exact_sums.h"

namespace seq {

template <class T> struct EndSumArguments {
  i64 rows;
  const i64* offsets;
  const u8* null_rows;  // may be null
  const T* values;
  const u8* nulls;  // values to skip; may be null
  i64 elements;     // in a cell
  i64 before, after;
  ExactSum<T>* sums;  // zeroed: the starts' elements, and then the ends'
  Fault* too_short;   // the lowest row

  // Whether a row of this length has cells to add.
  SEQ_FN bool accepts(i64 row, i64 length) const {
    if (length >= before + after) return true;
    if (!null_rows || !null_rows[row]) too_short->report(row);
    return false;
  }
};

}  // namespace seq
