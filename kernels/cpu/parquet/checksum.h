// The CRC-32 of Parquet's pages, which is zlib's. Python's zlib cannot be called for each of a GPU's many small pages.
#pragma once

#include <array>

#include "common/parquet/page.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace seq {

// Table k has each byte's remainder with k zero bytes after it.
inline constexpr auto CRC_TABLES = [] {
  std::array<std::array<u32, 256>, 16> tables{};
  for (u32 byte = 0; byte < 256; ++byte) {
    u32 rest = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) rest = rest >> 1 ^ (rest & 1 ? 0xedb88320 : 0);
      table[byte] = rest;
    }
  }
  return tables;
}();

inline u32 crc_by_tables(u32 state, const u8* at, i64 size) {
  for (; size >= 16; at += 16, size -= 16) {
    u32 next = 0;
    for (int byte = 0; byte < 16; ++byte) next ^= CRC_TABLES[15 - byte][at[byte] ^ (byte < 4 ? u8(state >> 8 * byte) : 0)];
    state = next;
  }
  for (; size; --size) state = state >> 8 ^ CRC_TABLES[0][*at++ ^ u8(state)];
  return state;
}

#if defined(__x86_64__)
// Carries 64 bytes forward over each next 64 by carry-less multiplication. `size` is a multiple of 64, and not 0.
__attribute__((target("pclmul"))) inline u32 crc_by_folding(u32 state, const u8* at, i64 size) {
  // x^(512 - 32) and x^(512 + 32), modulo the polynomial, with their bits reversed.
  const __m128i factors = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
  auto words = reinterpret_cast<const __m128i*>(at);
  __m128i lanes[4];
  for (__m128i& lane : lanes) lane = _mm_loadu_si128(words++);
  lanes[0] = _mm_xor_si128(lanes[0], _mm_cvtsi32_si128(state));
  while (size -= 64) {
    for (__m128i& lane : lanes) {
      __m128i moved = _mm_xor_si128(_mm_clmulepi64_si128(lane, factors, 0x00), _mm_clmulepi64_si128(lane, factors, 0x11));
      lane = _mm_xor_si128(moved, _mm_loadu_si128(words++));
    }
  }
  return crc_by_tables(0, reinterpret_cast<const u8*>(lanes), 64);
}
#endif

// `before` is the checksum of the bytes that precede these.
inline u32 checksum(Bytes bytes, u32 before = 0) {
  u32 state = ~before;
  i64 folded = 0;
#if defined(__x86_64__)
  if (bytes.size >= 128 && __builtin_cpu_supports("pclmul")) state = crc_by_folding(state, bytes.at, folded = bytes.size & -64);
#endif
  return ~crc_by_tables(state, bytes.at + folded, bytes.size - folded);
}

}  // namespace seq
