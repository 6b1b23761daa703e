// Selecting cells on the CPU, and copying the selected ones together.
#include "common/selection.h"

#include "common/numbers.h"
#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

constexpr int SPAN = 8192;  // as the selection's span_shift must say

// The low bits of eight bytes, as one byte.
SEQ_FN u32 pack_flags(const u8* flags) {
  u64 bytes;
  std::memcpy(&bytes, flags, 8);
  return u32(bytes * 0x0102040810204080ULL >> 56);
}

template <class Predicate> struct Select {
  i64 cells;
  Selection selection;
  i64* total;
  Predicate keeps;

  SEQ_WIDE_VECTORS void run() const {
    const Predicate keeps = this->keeps;
    i64 kept = 0;
    for (i64 first = 0; first <= cells; first += SPAN) {
      // Bytes first and bits afterwards, so that the predicate's loop can be vectorised.
      u8 flags[SPAN];
      int count = int(lesser<i64>(SPAN, cells - first));
      for (int at = 0; at < count; ++at) flags[at] = keeps(first + at);
      std::memset(flags + count, 0, lesser(32, SPAN - count));
      u64 in_tile = 0;
      for (int at = 0; at <= count && at < SPAN; at += 32) {
        u32 bits = 0;
        for (int byte = 0; byte < 4; ++byte) bits |= pack_flags(flags + at + 8 * byte) << 8 * byte;
        selection.words[(first + at) / 32] = in_tile << 32 | bits;
        in_tile += count_bits(bits);
      }
      selection.span_ranks[first / SPAN] = kept;
      kept += in_tile;
    }
    *total = kept;
  }
};

struct Compact {
  i64 cells;
  Selection selection;
  Plane plane;

  template <class Size> void copy(Size size) const {
    u8* out = plane.out;
    for (i64 first = 0; first < cells; first += 32) {
      const u8* source = plane.source + first * size;
      u32 bits = u32(selection.words[first / 32]);
      if (bits == ~0u) {
        std::memcpy(out, source, 32 * size);
        out += 32 * size;
        continue;
      }
      for (; bits; bits &= bits - 1, out += size) std::memcpy(out, source + __builtin_ctz(bits) * size, size);
    }
  }

  void run() const {
    with_size(plane.cell_bytes, [&](auto size) { copy(size); });
  }
};

struct Positions : PositionsArguments {
  void run() const {
    RowCursor cursor;
    i64* next = out;
    for (i64 first = 0; first < cells; first += 32) {
      for (u32 bits = u32(selection.words[first / 32]); bits; bits &= bits - 1) {
        i64 cell = first + __builtin_ctz(bits);
        cursor.seek(finder, cell);
        *next++ = cell - cursor.start;
      }
    }
  }
};

SEQ_KERNEL(Compact)
SEQ_KERNEL(Positions)
SEQ_KERNEL(ForEach<SelectedOffsets>)
SEQ_KERNEL(ForEach<StrippedLengths>)
#define SEQ_SELECT(Bits) SEQ_KERNEL(Select<Differs<Bits, true>>) SEQ_KERNEL(Select<Differs<Bits, false>>)
SEQ_FOR_EACH_WIDTH(SEQ_SELECT)

}  // namespace
}  // namespace seq
