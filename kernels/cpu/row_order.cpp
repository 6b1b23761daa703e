// Ordering rows by their keys: within a chunk, and among the bounds of ranges.
#include <algorithm>
#include <vector>

#include "cpu/registry.h"
#include "cpu/row_keys.h"

namespace seq {
namespace {

// Up to this many items are sorted by insertion.
constexpr i64 FEW_ITEMS = 24;
// A counting pass writes to at most 2^11 places at once, which the second-level cache holds.
constexpr int MOST_DIGIT_BITS = 11;
// Binary searches that go step by step together, so that their loads overlap.
constexpr int LANES = 8;

struct Item {
  u64 word, row;
};

SEQ_FN int bit_width(u64 number) { return 64 - __builtin_clzll(number); }

SEQ_FN void insertion_sort(Item* items, i64 count) {
  for (i64 next = 1; next < count; ++next) {
    const Item item = items[next];
    i64 at = next;
    for (; at > 0 && item.word < items[at - 1].word; --at) items[at] = items[at - 1];
    items[at] = item;
  }
}

// A stable radix sort from the highest bits in which the words differ. Small buckets are left to one insertion sort.
void sort_words(Item* items, Item* spare, i64 count) {
  if (count <= FEW_ITEMS) return insertion_sort(items, count);
  u64 low = items[0].word, high = low;
  bool is_sorted = true;
  for (i64 at = 1; at < count; ++at) {
    low = lesser(low, items[at].word), high = greater(high, items[at].word);
    is_sorted &= items[at - 1].word <= items[at].word;
  }
  if (is_sorted) return;
  const int shift = greater(0, bit_width(high - low) - lesser(MOST_DIGIT_BITS, bit_width(count) + 1));
  const i64 digits = ((high - low) >> shift) + 1;
  u32 places[1 << MOST_DIGIT_BITS], total = 0, largest = 0;
  std::fill_n(places, digits, 0);
  for (i64 at = 0; at < count; ++at) ++places[(items[at].word - low) >> shift];
  for (i64 digit = 0; digit < digits; ++digit) {
    const u32 size = places[digit];
    places[digit] = total, total += size, largest = greater(largest, size);
  }
  for (i64 at = 0; at < count; ++at) spare[places[(items[at].word - low) >> shift]++] = items[at];
  std::copy_n(spare, count, items);
  if (shift == 0) return;
  for (i64 digit = 0, start = 0; largest > FEW_ITEMS && digit < digits; start = places[digit++]) {
    if (places[digit] - start > FEW_ITEMS) sort_words(items + start, spare, places[digit] - start);
  }
  insertion_sort(items, count);
}

// Writes, for each place in the stable order of the keys, the row that belongs there.
struct OrderRows {
  i64 rows;
  const RowKey* keys;
  i64 key_count;
  Item* items;  // twice as many as rows
  u32* order;

  // Items that tie in all that comes before this word of this key. Long texts would overflow the call stack.
  struct Tie {
    Item* first;
    i64 count, key, depth;
  };

  void note(std::vector<Tie>& ties, Tie tie) const {
    if (tie.count > 1 && tie.key < key_count) ties.push_back(tie);
  }

  // Moves the nulls to the end, and returns how many items come before them.
  i64 without_nulls(Tie tie, const RowKey& key) const {
    Item* nulls = items + rows;
    i64 kept = 0;
    for (i64 at = 0; at < tie.count; ++at) (key.nulls[tie.first[at].row] ? *nulls++ : tie.first[kept++]) = tie.first[at];
    std::copy(items + rows, nulls, tie.first + kept);
    return kept;
  }

  void refine(Tie tie, std::vector<Tie>& ties) const {
    const RowKey& key = keys[tie.key];
    Item* first = tie.first;
    const i64 count = key.nulls && tie.depth == 0 ? without_nulls(tie, key) : tie.count;
    note(ties, {first + count, tie.count - count, tie.key + 1, 0});
    key.with_words(tie.depth, [&](auto word) {
      for (i64 at = 0; at < count; ++at) first[at].word = word(first[at].row);
    });
    sort_words(first, items + rows, count);
    if (!key.offsets && tie.key + 1 == key_count) return;
    for (i64 start = 0, stop; start < count; start = stop) {
      for (stop = start + 1; stop < count && first[stop].word == first[start].word;) ++stop;
      const bool continues = key.continues(first[start].word);
      note(ties, {first + start, stop - start, tie.key + !continues, continues ? tie.depth + 1 : 0});
    }
  }

  void run() const {
    for (i64 row = 0; row < rows; ++row) items[row].row = row;
    std::vector<Tie> ties;
    note(ties, {items, rows, 0, 0});
    while (!ties.empty()) {
      const Tie tie = ties.back();
      ties.pop_back();
      refine(tie, ties);
    }
    for (i64 row = 0; row < rows; ++row) order[row] = u32(items[row].row);
  }
};

// Writes for each row how many of the splitters, which are in order, do not follow it. Row numbers decide between equal keys.
struct LocateRows {
  i64 rows, first_row;
  const RowKey* keys;
  i64 key_count;
  i64 splitters;
  const RowKey* splitter_keys;
  const i64* splitter_rows;
  u16* out;

  bool follows(i64 splitter, i64 row) const {
    for (i64 key = 0; key < key_count; ++key) {
      if (const int order = splitter_keys[key].compare(splitter, keys[key], row)) return order > 0;
    }
    return splitter_rows[splitter] > first_row + row;
  }

  // `bounds` has the splitters' first words, filled up with the largest to a power of two.
  template <class Word> void locate(const std::vector<u64>& bounds, Word word) const {
    const RowKey key = keys[0];
    for (i64 first = 0; first < rows; first += LANES) {
      u64 words[LANES], below[LANES] = {};
      for (int lane = 0; lane < LANES; ++lane) {
        const i64 row = lesser(first + lane, rows - 1);
        words[lane] = key.is_null(row) ? ~u64(0) : word(row);
      }
      for (u64 step = bounds.size() / 2; step; step /= 2) {
        for (int lane = 0; lane < LANES; ++lane) below[lane] += step & -u64(bounds[below[lane] + step - 1] < words[lane]);
      }
      for (i64 lane = 0; lane < lesser<i64>(LANES, rows - first); ++lane) {
        i64 count = below[lane];
        if (bounds[count] == words[lane]) {
          const i64 tied = std::upper_bound(bounds.data() + count, bounds.data() + splitters, words[lane]) - bounds.data();
          count = last_where(count, tied, [&](i64 reached) { return !follows(reached - 1, first + lane); });
        }
        out[first + lane] = u16(count);
      }
    }
  }

  void run() const {
    std::vector<u64> bounds(u64(1) << bit_width(splitters | 1), ~u64(0));
    splitter_keys[0].with_words(0, [&](auto word) {
      for (i64 at = 0; at < splitters && !splitter_keys[0].is_null(at); ++at) bounds[at] = word(at);
    });
    keys[0].with_words(0, [&](auto word) { locate(bounds, word); });
  }
};

// Sets the flag of each row, from the second, whose key differs from that of the row before.
struct MarkKeyChanges {
  i64 rows;
  const RowKey* key;
  u8* flags;

  SEQ_WIDE_VECTORS void run() const {
    const MarkKeyChanges it = *this;
    if (key->nulls || key->offsets) {
      for (i64 row = 1; row < it.rows; ++row) it.flags[row] |= key->compare(row, *key, row - 1) != 0;
      return;
    }
    key->with_words(0, [it](auto word) {
      for (i64 row = 1; row < it.rows; ++row) it.flags[row] |= word(row) != word(row - 1);
    });
  }
};

SEQ_KERNEL(OrderRows)
SEQ_KERNEL(LocateRows)
SEQ_KERNEL(MarkKeyChanges)

}  // namespace
}  // namespace seq
