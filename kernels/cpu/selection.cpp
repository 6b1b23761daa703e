// Selecting cells on the CPU, and copying the selected ones together.
#include "common/selection.h"

#include "common/numbers.h"
#include "cpu/cells.h"
#include "cpu/registry.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace seq {
namespace {

constexpr int CPU_SPAN = 8192;  // as the selection's span_shift must say

// For each byte, the places of its set bits, lowest first.
constexpr struct SetBits {
  u8 of[256][8] = {};

  constexpr SetBits() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0, found = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) of[byte][found++] = u8(bit);
      }
    }
  }
} SET_BITS;

// 32 bytes, each 0 or 1, as bits.
SEQ_FN u32 pack_flags(const u8* flags) {
  u32 bits = 0;
#ifdef __x86_64__
  for (int at = 0; at < 32; at += 16) {
    bits |= u32(_mm_movemask_epi8(_mm_slli_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(flags + at)), 7))) << at;
  }
#else
  for (int at = 0; at < 32; at += 8) {
    u64 bytes;
    std::memcpy(&bytes, flags + at, 8);
    bits |= u32(bytes * 0x0102040810204080ULL >> 56) << at;
  }
#endif
  return bits;
}

template <class Predicate> struct Select {
  i64 cells;
  Selection selection;
  i64* total;
  Predicate keeps;

  SEQ_WIDE_VECTORS void run() const {
    const Predicate keeps = this->keeps;
    i64 kept = 0;
    for (i64 first = 0; first <= cells; first += CPU_SPAN) {
      // Bytes first and bits afterwards, so that the predicate's loop can be vectorised.
      u8 flags[CPU_SPAN];
      int count = int(lesser<i64>(CPU_SPAN, cells - first));
      for (int at = 0; at < count; ++at) flags[at] = keeps(first + at);
      std::memset(flags + count, 0, lesser(32, CPU_SPAN - count));
      u64 in_tile = 0;
      for (int at = 0; at <= count && at < CPU_SPAN; at += 32) {
        u32 bits = pack_flags(flags + at);
        selection.words[(first + at) / 32] = in_tile << 32 | bits;
        in_tile += count_bits(bits);
      }
      selection.span_ranks[first / CPU_SPAN] = kept;
      kept += in_tile;
    }
    *total = kept;
  }
};

#ifdef __x86_64__
#define SEQ_AVX2 __attribute__((target("avx2")))

// Of the next eight cells, or four of 8 bytes, puts those that `bits` keeps first. It writes as many as it reads.
template <i64 SIZE> SEQ_AVX2 SEQ_FN void shuffle_kept(u8* out, const u8* source, u32 bits) {
  const __m128i places = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(SET_BITS.of[bits]));
  if constexpr (SIZE == 1) {
    _mm_storel_epi64((__m128i*)out, _mm_shuffle_epi8(_mm_loadl_epi64((const __m128i*)source), places));
  } else if constexpr (SIZE == 4) {
    __m256i lanes = _mm256_cvtepu8_epi32(places);
    _mm256_storeu_si256((__m256i*)out, _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i*)source), lanes));
  } else {
    // Such a cell moves as two halves.
    const __m128i lower = _mm_add_epi8(places, places), halves = _mm_unpacklo_epi8(lower, _mm_add_epi8(lower, _mm_set1_epi8(1)));
    if constexpr (SIZE == 2) {
      _mm_storeu_si128((__m128i*)out, _mm_shuffle_epi8(_mm_loadu_si128((const __m128i*)source), halves));
    } else {
      __m256i lanes = _mm256_cvtepu8_epi32(halves);
      _mm256_storeu_si256((__m256i*)out, _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i*)source), lanes));
    }
  }
}
#endif

struct Compact {
  i64 cells;
  Selection selection;
  Compaction compaction;

#ifdef __x86_64__
  // Takes 32 cells at a time, without a branch on which are kept, while `out` has room for all. Returns how many it took.
  template <i64 SIZE> SEQ_AVX2 i64 copy_by_shuffles(Fixed<SIZE>) const {
    constexpr int LANES = SIZE == 8 ? 4 : 8;
    const Compact it = *this;
    u8* out = compaction.out;
    const u8* const out_end = out + selection.rank(cells) * SIZE;
    i64 first = 0;
    for (; out_end - out >= 32 * SIZE; first += 32) {
      const u8* source = it.compaction.source + first * SIZE;
      const u32 bits = u32(it.selection.words[first / 32]);
      prefetch(source + 2 * AHEAD_BYTES, 32 * SIZE), prefetch(out + AHEAD_BYTES, 32 * SIZE);
      for (int at = 0; at < 32; at += LANES) {
        const u32 own = bits >> at & ((1 << LANES) - 1);
        shuffle_kept<SIZE>(out, source + at * SIZE, own);
        out += count_bits(own) * SIZE;
      }
    }
    return first;
  }
#endif

  template <class Size> void copy(Size size) const {
    i64 first = 0;
#ifdef __x86_64__
    if constexpr (IS_FIXED<Size>) first = __builtin_cpu_supports("avx2") ? copy_by_shuffles(size) : 0;
#endif
    for (u8* out = compaction.out + selection.rank(first) * size; first < cells; first += 32) {
      const u8* source = compaction.source + first * size;
      u32 bits = u32(selection.words[first / 32]);
      if (bits == ~0u) {
        std::memcpy(out, source, 32 * size);
        out += 32 * size;
        continue;
      }
      for (; bits; bits &= bits - 1, out += size) copy_cell(out, source + __builtin_ctz(bits) * size, size);
    }
  }

  void run() const {
    with_size(compaction.cell_bytes, [&](auto size) { copy(size); });
  }
};

struct Positions : PositionsArguments {
  static constexpr int STRIDE = 16;

  // The bits of the `count` cells from `cell` on.
  SEQ_FN u32 bits_at(i64 cell, i64 count) const {
    const u64 at = u64(cell) / 32, window = u32(selection.words[at]) | selection.words[u64(cell + count) / 32] << 32;
    return u32(window >> u64(cell) % 32) & ((1u << count) - 1);
  }

  SEQ_WIDE_VECTORS void run() const {
    const Positions it = *this;
    i64 *next = out, *const out_end = out + selection.rank(cells);
    for (const i64* offset = row_index.offsets; next < out_end; ++offset) {
      const i64 start = offset[0], n = offset[1] - start;
      for (i64 position = 0; position < n; position += STRIDE) {
        u32 bits = it.bits_at(start + position, lesser<i64>(STRIDE, n - position));
        if (out_end - next < STRIDE) {
          for (; bits; bits &= bits - 1) *next++ = position + __builtin_ctz(bits);
          continue;
        }
        // Eight are written whatever the bits are, which is cheaper than a branch on them.
        __builtin_prefetch(next + AHEAD_BYTES / 8);
        for (int at = 0; at < STRIDE; at += 8) {
          const u32 own = bits >> at & 255;
          write_places(next, SET_BITS.of[own], position + at);
          next += count_bits(own);
        }
      }
    }
  }

  SEQ_FN static void write_places(i64* out, const u8* places, u64 first) {
    u64 packed;
    std::memcpy(&packed, places, 8);
    for (u64 half = 0; half < 2; ++half) {
      const Words shifts = Words{0, 8, 16, 24} + 32 * half, positions = (packed >> shifts & 255) + first;
      copy_block<32>(reinterpret_cast<u8*>(out + 4 * half), reinterpret_cast<const u8*>(&positions));
    }
  }
};

SEQ_EXPORT(CPU_SPAN)
SEQ_KERNEL(Compact)
SEQ_KERNEL(Positions)
SEQ_KERNEL(ForEach<SelectedOffsets>)
SEQ_KERNEL(ForEach<StrippedLengths>)
#define SEQ_SELECT(Bits) SEQ_KERNEL(Select<Differs<Bits, true>>) SEQ_KERNEL(Select<Differs<Bits, false>>)
SEQ_FOR_EACH_WIDTH(SEQ_SELECT)

}  // namespace
}  // namespace seq
