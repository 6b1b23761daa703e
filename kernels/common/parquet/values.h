// What both devices need to move a page's values, in and out.
#pragma once

#include "common/parquet/page.h"

namespace seq {

// Called for each `group` elements: puts the stored values between the nulls. `firsts` has each group's first value.
template <class T> struct SpreadValues {
  const T* stored;
  const u8* nulls;
  const i64* firsts;
  i64 group;
  i64 elements;
  T* out;

  SEQ_FN void operator()(i64 item) const {
    i64 next = firsts[item];
    for (i64 at = item * group; at < lesser((item + 1) * group, elements); ++at) out[at] = nulls[at] ? 0 : stored[next++];
  }
};

// An integer marks the slot of its low bits, so one pass finds a row group's range and, where that is no wider than
// the slots, which values it has.
constexpr u64 PRESENCE_SLOTS = 1 << 19;

// A row group's least and greatest value, as keys. Zeroed memory means none, so the least is stored inverted.
struct Bounds {
  u64 inverted_least;
  u64 greatest;
};

enum Order { UNSIGNED, SIGNED, FLOATING };

// From the bits of a number to an unsigned key that sorts as the number does.
template <class T, Order ORDER> struct Keys {
  static constexpr T SIGN = T(1) << (8 * sizeof(T) - 1);
  static constexpr T INFINITE = T(sizeof(T) == 2 ? 0x7c00 : sizeof(T) == 4 ? 0x7f800000 : 0x7ff0000000000000ULL);

  SEQ_FN static T of(T bits) { return ORDER == UNSIGNED ? bits : ORDER == FLOATING && bits & SIGN ? ~bits : bits ^ SIGN; }
  SEQ_FN static bool is_nan(T bits) { return ORDER == FLOATING && T(bits & ~SIGN) > INFINITE; }
};

// Some consecutive values of one row group.
struct Span {
  const void* values;
  i64 count;
  Bounds* bounds;
  u8* presence;  // null for floats, and on the CPU where only the bounds are wanted
};

// Some consecutive bytes of a page's values, as they are before compression.
struct Block {
  const void* values;  // the page's
  i64 count;
  i64 bits;            // of an index: 1, 2, 4, 8, 16 or 24. With 0 the values are written as they are.
  const u32* indices;  // of each value, counted from `least`. The CPU can do without: see pack_distances.
  u64 least;
  i64 first_byte;
  i64 size;
  u8* out;
};

// Indices begin with their width, and the header of one bit-packed run. Byte `at` of that, or -1 after its end.
SEQ_FN int index_header_byte(const Block& page, int at) {
  if (at == 0) return int(page.bits);
  u64 rest = (u64(page.count + 7) / 8 * 2 + 1) >> 7 * (at - 1);
  return rest == 0 ? -1 : int(rest & 127) | (rest > 127 ? 128 : 0);
}

// Byte `at` of the indices after their header. T is the column's type.
template <class T> SEQ_FN u8 index_byte(const Block& page, u32 at) {
  auto index = [&](i64 place) {
    return place < page.count ? page.indices[u64(static_cast<const T*>(page.values)[place]) - page.least] : 0;
  };
  if (page.bits == 16) return index(at / 2) >> at % 2 * 8;
  if (page.bits == 24) return index(at / 3) >> at % 3 * 8;
  u32 byte = 0, each = 8 / u32(page.bits);
  for (u32 part = 0; part < each; ++part) byte |= index(i64(at) * each + part) << part * page.bits;
  return byte;
}

}  // namespace seq
