// 128-bit digests of values, which do not depend on the type that a value is stored in.
// Users' held-out sets depend on them, so nothing here may change their bits. They are not cryptographic.
#pragma once

#include "common/base.h"
#include "common/numbers.h"

namespace seq {

// A number is its own digest: `high` says what `low` holds.
struct Digest {
  u64 low, high;

  SEQ_FN bool operator==(const Digest& other) const { return low == other.low && high == other.high; }
  SEQ_FN void operator+=(const Digest& other) { low += other.low, high += other.high; }
  SEQ_FN bool is_zero() const { return (low | high) == 0; }
};

enum DigestTag { INT64_TAG, UINT64_TAG, FLOAT_TAG, NULL_TAG, TIME_TAG };
// What an array of cells holds, if not integers, which have the kinds of `read_integer`.
enum CellKind { FLOAT32_CELLS = 32, FLOAT64_CELLS = 64, DIGEST_CELLS = 128 };

constexpr u64 GOLDEN_STEP = 0x9e3779b97f4a7c15ULL, OTHER_STEP = 0xd1b54a32d192ed03ULL;

// The finalizers of SplitMix64 and of MurmurHash3. Both are one to one, and keep 0.
SEQ_FN u64 split_mix(u64 bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
  return bits ^ bits >> 31;
}

SEQ_FN u64 murmur_mix(u64 bits) {
  bits = (bits ^ bits >> 33) * 0xff51afd7ed558ccdULL;
  bits = (bits ^ bits >> 33) * 0xc4ceb9fe1a85ec53ULL;
  return bits ^ bits >> 33;
}

// What a value at a position adds to its list's digest. That is a plain sum, so its parts may be added in any order.
SEQ_FN Digest term(u64 position, Digest value) {
  const u64 both = value.low + split_mix(value.high);
  return {split_mix(both + (position + 1) * GOLDEN_STEP), murmur_mix(both + value.high + (position + 1) * OTHER_STEP)};
}

// A whole float counts as that integer, so -0.0 is 0. All NaNs are one.
SEQ_FN Digest float_digest(double number) {
  constexpr double TWO_TO_63 = 9223372036854775808.0;
  if (number != number) return {0x7ff8000000000000ULL, FLOAT_TAG};
  if (number >= -TWO_TO_63 && number < TWO_TO_63 && double(i64(number)) == number) return {u64(i64(number)), INT64_TAG};
  if (number >= TWO_TO_63 && number < 2 * TWO_TO_63) return {u64(number), UINT64_TAG};
  return {bit_cast<u64>(number), FLOAT_TAG};
}

// Hot loops pass a constant kind, and the switch folds away.
SEQ_FN Digest digest_at(const void* cells, i64 kind, i64 at) {
  const u64* words = static_cast<const u64*>(cells);
  switch (kind) {
    case 8: return {words[at], words[at] >> 63};
    case FLOAT32_CELLS: return float_digest(static_cast<const float*>(cells)[at]);
    case FLOAT64_CELLS: return float_digest(static_cast<const double*>(cells)[at]);
    case DIGEST_CELLS: return {words[2 * at], words[2 * at + 1]};
    default: return {u64(read_integer(cells, kind, at)), INT64_TAG};
  }
}

}  // namespace seq
