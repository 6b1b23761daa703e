// The keys that rows are ordered by. A key is a number or a string of bytes for each row, and null comes last.
#pragma once

#include <cstring>

#include "common/sort.h"

namespace seq {

// Bytes are compared in words of so many, whose lowest byte says how many are left, up to one more than that.
constexpr i64 WORD_BYTES = 7;

struct RowKey {
  const u8* values;
  const u8* nulls;
  const i64* offsets;  // of the bytes; null for numbers
  i64 width;           // of a number
  u64 sign, infinity, flip;  // as in SortKeys

  SEQ_FN bool is_null(i64 row) const { return nulls && nulls[row]; }

  template <class Bits> SEQ_FN u64 number(i64 row) const {
    return SortKeys<Bits>{reinterpret_cast<const Bits*>(values), nullptr, sign, infinity, flip}(row).key();
  }

  SEQ_FN u64 bytes(i64 row, i64 depth) const {
    const i64 first = offsets[row] + depth * WORD_BYTES, left = offsets[row + 1] - first;
    u64 word = 0;
    if (left > WORD_BYTES) std::memcpy(&word, values + first, 8);
    else if (left > 0) std::memcpy(&word, values + first, left);
    return ((__builtin_bswap64(word) & ~u64(255)) | clamp<i64>(left, 0, WORD_BYTES + 1)) ^ flip;
  }

  // Whether bytes go on after this word of theirs.
  SEQ_FN bool continues(u64 word) const { return offsets && ((word ^ flip) & 255) > WORD_BYTES; }

  // Calls `body` with a function from a row to its word, in which words rise as the keys do. A number has one word.
  template <class Body> SEQ_FN auto with_words(i64 depth, Body body) const {
    const RowKey it = *this;
    if (offsets) return body([=](i64 row) { return it.bytes(row, depth); });
    if (width == 8) return body([=](i64 row) { return it.number<u64>(row); });
    if (width == 4) return body([=](i64 row) { return it.number<u32>(row); });
    if (width == 2) return body([=](i64 row) { return it.number<u16>(row); });
    return body([=](i64 row) { return it.number<u8>(row); });
  }

  // Negative, zero or positive, as `row` comes before a row of the same key in another chunk, ties with it or follows it.
  int compare(i64 row, const RowKey& other, i64 other_row) const {
    if (is_null(row) || other.is_null(other_row)) return is_null(row) - other.is_null(other_row);
    if (!offsets) {
      const u64 mine = with_words(0, [&](auto word) { return word(row); });
      const u64 theirs = other.with_words(0, [&](auto word) { return word(other_row); });
      return (mine > theirs) - (mine < theirs);
    }
    const i64 size = offsets[row + 1] - offsets[row], other_size = other.offsets[other_row + 1] - other.offsets[other_row];
    const i64 shared = lesser(size, other_size);
    const int found = shared ? std::memcmp(values + offsets[row], other.values + other.offsets[other_row], shared) : 0;
    const int order = found ? (found > 0) - (found < 0) : (size > other_size) - (size < other_size);
    return flip ? -order : order;
  }
};

}  // namespace seq
