// Copying and filling cells of any size.
#pragma once

#include <cstring>
#include <type_traits>

#include "common/base.h"

namespace seq {

// Calls `body` with the size as a constant where it is a common one, so that copying a cell is one move.
template <class Body> void with_size(i64 bytes, Body body) {
  switch (bytes) {
    case 1: return body(std::integral_constant<i64, 1>());
    case 2: return body(std::integral_constant<i64, 2>());
    case 4: return body(std::integral_constant<i64, 4>());
    case 8: return body(std::integral_constant<i64, 8>());
    default: return body(bytes);
  }
}

// `cell` is repeated to at least 16 bytes, as every fill is.
template <class Size> SEQ_FN void fill_cells(u8* out, const u8* cell, i64 count, Size size) {
  if constexpr (!std::is_same_v<Size, i64>) {
    u64 word;
    std::memcpy(&word, cell, 8);
    i64 bytes = count * size;
    if (bytes >= 256 && word == (word & 0xff) * 0x0101010101010101ULL) return void(std::memset(out, int(word), bytes));
    if (bytes >= 32) {
      const u64 pattern __attribute__((vector_size(32))) = {word, word, word, word};
      for (i64 at = 0; at + 32 < bytes; at += 32) std::memcpy(out + at, &pattern, 32);
      std::memcpy(out + bytes - 32, &pattern, 32);
      return;
    }
  }
  for (i64 at = 0; at < count; ++at) std::memcpy(out + at * size, cell, size);
}

// While one row is read backwards, the hardware does not foresee that the next lies after it.
SEQ_FN void prefetch(const u8* first, i64 bytes) {
  for (i64 at = 0; at < lesser<i64>(bytes, 8192); at += 64) __builtin_prefetch(first + at);
}

// `last` is the source cell that comes out first.
template <class Size> SEQ_FN void reverse_cells(u8* __restrict out, const u8* __restrict last, i64 count, Size size) {
  i64 at = 0;
  if constexpr (std::is_same_v<Size, std::integral_constant<i64, 1>>) {
    for (; at + 8 <= count; at += 8) {
      u64 bytes;
      std::memcpy(&bytes, last - at - 7, 8);
      bytes = __builtin_bswap64(bytes);
      std::memcpy(out + at, &bytes, 8);
    }
  }
  for (; at < count; ++at) std::memcpy(out + at * size, last - at * size, size);
}

}  // namespace seq
