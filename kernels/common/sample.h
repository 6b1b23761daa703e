// Distinct random integers for each row, by rejection. The functor is called once for each row.
//
// A row that has N excluded numbers and just `count` left takes about (N + count) * log(count) draws, and any other fewer.
#pragma once

#include "common/arithmetic.h"

namespace seq {

// Of a row's hash set, for each number that it may hold.
constexpr i64 SAMPLE_SLOTS = 4;

template <class Out> struct Sample {
  u64 key;
  i64 first_row;
  i64 low;
  u64 span;
  i64 count;
  const void* excluded;  // or none
  i64 excluded_kind;
  const u8* excluded_nulls;  // or none
  const i64* offsets;        // of the excluded numbers
  u64* scratch;
  i64 shares_scratch;  // rows run one after another, and all use its start
  Out* out;
  Fault* too_few;  // the lowest row

  // Adds a distance from `low` to a set whose empty slots are 0, and returns whether it is new.
  static SEQ_FN bool add(u64* slots, u64 size, u64 distance) {
    const u64 entry = distance + 1;
    u64 at = high_product(entry * 0x9e3779b97f4a7c15ULL, size);
    for (; slots[at] != 0; at = at + 1 == size ? 0 : at + 1) {
      if (slots[at] == entry) return false;
    }
    slots[at] = entry;
    return true;
  }

  SEQ_FN void operator()(i64 row) const {
    const i64 start = excluded ? offsets[row] : 0, end = excluded ? offsets[row + 1] : 0;
    const u64 size = SAMPLE_SLOTS * lesser(u64(end - start + count), span);
    u64* slots = scratch + (shares_scratch ? 0 : SAMPLE_SLOTS * (start + row * count));
    for (u64 at = 0; at < size; ++at) slots[at] = 0;

    u64 left = span;
    for (i64 cell = start; cell < end; ++cell) {
      const u64 distance = u64(read_integer(excluded, excluded_kind, cell)) - u64(low);
      if (distance < span && !(excluded_nulls && excluded_nulls[cell])) left -= add(slots, size, distance);
    }
    if (left < u64(count)) return too_few->report(row);

    const u64 row_key = random_word(key, first_row + row);
    for (i64 found = 0, draws = 0; found < count; ++draws) {
      const u64 distance = high_product(random_word(row_key, draws), span);
      if (add(slots, size, distance)) out[row * count + found++] = Out(u64(low) + distance);
    }
  }
};

}  // namespace seq
