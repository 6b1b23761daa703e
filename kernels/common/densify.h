// Sparse rows to dense ones: what both devices are given, and the sum of duplicates.
#pragma once

#include "common/numbers.h"

namespace seq {

struct DensifyArguments {
  i64 rows;
  i64 width;
  const i64* offsets;  // of the entries
  const void* indices;
  i64 index_kind;
  const u8* values;    // a cell for each entry, or null to write `mark` for each
  const u8* mark;
  const u8* fill;
  i64 cell_bytes;
  u8* out;             // rows * width cells. Of entries with one index, the last is written.
  Fault* out_of_range; // the lowest row with an index outside [0, width)
  Fault* duplicated;   // the lowest row with an index that comes twice, or null not to look
};

// Called once for each element of a cell in each row. Adds up, in order, the entries that share an index, and leaves
// the total in the last of them. The order is fixed, so floats round alike on every run and device.
template <class T> struct SumDuplicates {
  i64 width;
  i64 cell_elements;
  const i64* offsets;
  const void* indices;
  i64 index_kind;
  const i64* last_entry;  // the dense rows of entry numbers
  const T* values;
  Total<T>* totals;       // scratch, in the shape of `values`
  T* out;                 // in the shape of `values`
  Fault* overflowed;      // the lowest row

  SEQ_FN void operator()(i64 item) const {
    i64 row = item / cell_elements, element = item % cell_elements;
    i64 begin = offsets[row], end = offsets[row + 1];
    for (i64 entry = begin; entry < end; ++entry) totals[entry * cell_elements + element] = Total<T>::zero();
    for (i64 entry = begin; entry < end; ++entry) {
      i64 last = last_entry[row * width + read_integer(indices, index_kind, entry)];
      i64 from = entry * cell_elements + element, to = last * cell_elements + element;
      Total<T> total = totals[to] + Total<T>::of(values[from]);
      totals[to] = total;
      out[from] = total.value();
      if (entry == last && !total.fits()) overflowed->report(row);
    }
  }
};

}  // namespace seq
