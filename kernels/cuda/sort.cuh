// A merge sort of all rows at once, with a thread for each cell, so that the rows' lengths do not matter to the balance.
// Runs count from the start of their row. In each pass a cell works out its own place, and goes there.
#pragma once

#include "common/sort.h"
#include "cuda/block.cuh"

namespace seq {

// The row that a cell lies in, as cell numbers. Sorting never moves a cell out of it.
struct alignas(8) RowSpan {
  u32 start, end;
};

template <class Bits> struct MakeItems {
  i64 rows;
  const i64* offsets;
  SortKeys<Bits> keys;
  typename SortKeys<Bits>::Item* items;
  RowSpan* spans;

  SEQ_FN void operator()(i64 cell) const {
    i64 row = last_where<i64>(0, rows - 1, [&](i64 row) { return offsets[row] <= cell; });
    items[cell] = keys(cell);
    spans[cell] = {u32(offsets[row]), u32(offsets[row + 1])};
  }
};

// Makes sorted runs of `width` items, a power of two. With `merges`, their halves are sorted already.
// The last pass has `order` in place of `out`.
template <class Item> struct SortPass {
  const Item* items;
  const RowSpan* spans;
  u64 width;
  i64 merges;
  Item* out;
  u32* order;

  SEQ_FN void operator()(i64 cell) const {
    Item item = items[cell];
    RowSpan row = spans[cell];
    u32 first = row.start + ((u32(cell) - row.start) & -u32(width)), end = first + lesser(u32(width), row.end - first);
    u32 place = merges ? merged_place(u32(cell), item, first, end) : first + count_before(items + first, end - first, item);
    if (order) order[place] = item.tail() & ~NULL_TAIL;
    else out[place] = item;
  }

  SEQ_FN u32 merged_place(u32 cell, Item item, u32 first, u32 end) const {
    u32 middle = lesser(first + u32(width / 2), end);
    bool is_left = cell < middle;
    const Item* other = items + (is_left ? middle : first);
    u32 before = last_where<u32>(0, is_left ? end - middle : middle - first, [&](u32 n) { return other[n - 1] < item; });
    return first + (cell - (is_left ? first : middle)) + before;
  }
};

// Called once for each unit of the output.
template <int UNIT, int CELL_UNITS> struct Permute {
  const u32* order;
  const typename UnitOf<UNIT>::Type* source;
  typename UnitOf<UNIT>::Type* out;

  SEQ_FN void operator()(i64 unit) const {
    out[unit] = __ldg(source + u64(order[u64(unit) / CELL_UNITS]) * CELL_UNITS + u64(unit) % CELL_UNITS);
  }
};

}  // namespace seq
