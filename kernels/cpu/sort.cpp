// Sorting on the CPU: short rows by counting each cell's rank, middling ones by merging such runs, long ones by radix.
#include "common/sort.h"

#include <algorithm>

#include "common/numbers.h"
#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

// Counting costs n * n compares, and each byte of a key costs the radix sort 256 counters beside its n cells.
constexpr i32 SHORT_ROW = 16;
constexpr i32 RUN = 8;
template <class Bits> constexpr i32 MIDDLING_ROW = sizeof(Bits) == 8 ? 512 : 24 * sizeof(Bits);

// How many of `count` items lie before `item`. It has no branch to mispredict, which makes it best for short runs.
template <class Item> SEQ_FN i32 count_before(const Item* items, i32 count, Item item) {
  i32 before = 0;
  for (i32 at = 0; at < count; ++at) before += items[at] < item;
  return before;
}

// Writes, for each place in the sorted rows, the cell that belongs there.
template <class Bits> struct SortRows {
  using Item = typename SortKeys<Bits>::Item;

  i64 rows;
  const i64* offsets;
  SortKeys<Bits> keys;
  Item* scratch;  // twice the longest row
  u32* order;

  void sort_short(i64 first, i32 n) const {
    Item items[SHORT_ROW];
    for (i32 at = 0; at < n; ++at) items[at] = keys(first + at);
    for (i32 at = 0; at < n; ++at) order[first + count_before(items, n, items[at])] = u32(first + at);
  }

  void sort_middling(i64 first, i32 n) const {
    Item *items = scratch, *spare = scratch + n;
    for (i32 at = 0; at < n; ++at) spare[at] = keys(first + at);
    for (i32 at = 0; at < n; ++at) {
      i32 run = at & -RUN;
      items[run + count_before(spare + run, lesser(RUN, n - run), spare[at])] = spare[at];
    }
    for (i32 width = RUN; width < n; width *= 2, std::swap(items, spare)) {
      for (i32 at = 0; at < n; at += 2 * width) {
        merge(items + at, items + lesser(at + width, n), items + lesser(at + 2 * width, n), spare + at);
      }
    }
    for (i32 at = 0; at < n; ++at) order[first + at] = items[at].tail() & ~NULL_TAIL;
  }

  // Unlike std::merge, it has no branch on the items to mispredict.
  static void merge(const Item* left, const Item* middle, const Item* end, Item* out) {
    const Item* right = middle;
    while (left < middle && right < end) {
      i64 takes_right = *right < *left;
      *out++ = left[(right - left) & -takes_right];
      right += takes_right, left += 1 - takes_right;
    }
    std::copy(right, end, std::copy(left, middle, out));
  }

  void sort_long(i64 first, i32 n) const {
    Item *items = scratch, *spare = scratch + n;
    u32 *out = order + first, *last_null = out + n;
    i32 count = 0;
    u64 any_bits = 0, all_bits = ~0ULL;
    for (i64 cell = first; cell < first + n; ++cell) {
      Item item = keys(cell);
      if (item.tail() & NULL_TAIL) *--last_null = u32(cell);
      else items[count++] = item, any_bits |= item.key(), all_bits &= item.key();
    }
    std::reverse(last_null, out + n);
    if (!std::is_sorted(items, items + count)) {
      for (u32 shift = 0; shift < 8 * sizeof(Bits); shift += 8) {
        if ((any_bits ^ all_bits) >> shift & 255) radix_pass(items, spare, count, shift), std::swap(items, spare);
      }
    }
    for (i32 at = 0; at < count; ++at) out[at] = items[at].tail();
  }

  static void radix_pass(const Item* __restrict items, Item* __restrict out, i32 count, u32 shift) {
    u32 places[256] = {}, total = 0;
    for (i32 at = 0; at < count; ++at) ++places[items[at].key() >> shift & 255];
    for (u32& place : places) total += place, place = total - place;
    for (i32 at = 0; at < count; ++at) out[places[items[at].key() >> shift & 255]++] = items[at];
  }

  void run() const {
    for (i64 row = 0; row < rows; ++row) {
      i32 n = i32(offsets[row + 1] - offsets[row]);
      if (n <= SHORT_ROW) sort_short(offsets[row], n);
      else if (n <= MIDDLING_ROW<Bits>) sort_middling(offsets[row], n);
      else sort_long(offsets[row], n);
    }
  }
};

struct Permute {
  i64 cells;
  const u32* order;
  const u8* source;
  u8* out;
  i64 cell_bytes;

  void run() const {
    with_size(cell_bytes, [*this](auto size) {
      for (i64 cell = 0; cell < cells; ++cell) copy_cell(out + cell * size, source + i64(order[cell]) * size, size);
    });
  }
};

#define SEQ_SORT(Bits) SEQ_KERNEL(SortRows<Bits>)
SEQ_FOR_EACH_WIDTH(SEQ_SORT)
SEQ_KERNEL(Permute)

}  // namespace
}  // namespace seq
