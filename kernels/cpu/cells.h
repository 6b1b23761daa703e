// Copying and filling cells of any size.
#pragma once

#include <cstring>
#include <type_traits>

#include "common/base.h"

namespace seq {

template <i64 BYTES> using Fixed = std::integral_constant<i64, BYTES>;
template <class Size> constexpr bool IS_FIXED = !std::is_same_v<Size, i64>;
// How far ahead of a loop its arrays are fetched. The hardware's own guesses stop at each page and each change of pace.
constexpr i64 AHEAD_BYTES = 1024;
using Words = u64 __attribute__((vector_size(32)));

// Calls `body` with the size as a constant where it is a common one, so that copying a cell is one move.
template <class Body> void with_size(i64 bytes, Body body) {
  switch (bytes) {
    case 1: return body(Fixed<1>());
    case 2: return body(Fixed<2>());
    case 4: return body(Fixed<4>());
    case 8: return body(Fixed<8>());
    default: return body(bytes);
  }
}

// GCC cuts a memcpy of 32 bytes in two, even where it has such registers.
template <int BYTES> SEQ_FN void copy_block(u8* out, const u8* from) {
  typedef Words Unaligned __attribute__((aligned(1)));
  for (int at = 0; at < BYTES; at += 32) {
    *reinterpret_cast<Unaligned*>(out + at) = *reinterpret_cast<const Unaligned*>(from + at);
  }
}

// For a small cell, a call of memcpy costs more than the copy.
template <class Size> SEQ_FN void copy_cell(u8* out, const u8* from, Size size) {
  if (IS_FIXED<Size> || size < 8 || size > 64) std::memcpy(out, from, size);
  else if (size >= 32) copy_block<32>(out, from), copy_block<32>(out + size - 32, from + size - 32);
  else if (size >= 16) std::memcpy(out, from, 16), std::memcpy(out + size - 16, from + size - 16, 16);
  else std::memcpy(out, from, 8), std::memcpy(out + size - 8, from + size - 8, 8);
}

// `cell` has 1, 2, 4 or 8 bytes, and is repeated to at least 16, as every fill is.
template <int BYTES> SEQ_FN void fill_block(u8* out, const u8* cell) {
  u64 word;
  std::memcpy(&word, cell, 8);
  const Words pattern = {word, word, word, word};
  for (int at = 0; at < BYTES; at += 32) copy_block<32>(out + at, reinterpret_cast<const u8*>(&pattern));
}

template <class Size> SEQ_FN void fill_cells(u8* __restrict out, const u8* __restrict cell, i64 count, Size size) {
  if (i64 bytes = count * size; IS_FIXED<Size> && bytes >= 32) {
    for (i64 at = 0; at + 32 < bytes; at += 32) __builtin_prefetch(out + at + AHEAD_BYTES), fill_block<32>(out + at, cell);
    return fill_block<32>(out + bytes - 32, cell);
  }
  for (i64 at = 0; at < count; ++at) copy_cell(out + at * size, cell, size);
}

SEQ_FN void prefetch(const void* first, i64 bytes) {
  for (i64 at = 0; at < bytes; at += 64) __builtin_prefetch(static_cast<const u8*>(first) + at);
}

// `last` is the source cell that comes out first.
template <class Size> SEQ_FN void reverse_cells(u8* __restrict out, const u8* __restrict last, i64 count, Size size) {
  i64 at = 0;
  if constexpr (std::is_same_v<Size, Fixed<1>>) {
    for (; at + 8 <= count; at += 8) {
      u64 bytes;
      std::memcpy(&bytes, last - at - 7, 8);
      bytes = __builtin_bswap64(bytes);
      std::memcpy(out + at, &bytes, 8);
    }
  }
  for (; at < count; ++at) copy_cell(out + at * size, last - at * size, size);
}

}  // namespace seq
