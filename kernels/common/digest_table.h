// A hash table of digests with linear probing. A slot starts with its digest, and is all zeros while it is empty.
#pragma once

#include "common/digest.h"

namespace seq {

// The digest as a table holds it.
SEQ_FN Digest never_zero(Digest digest) { return {digest.low, digest.high | digest.is_zero()}; }

// Where the search for a hash starts. It rises with the hash.
SEQ_FN i64 home_slot(u64 hash, i64 slots) {
#ifdef __CUDACC__
  return __umul64hi(hash, slots);
#else
  return static_cast<unsigned __int128>(hash) * u64(slots) >> 64;
#endif
}

// The slot that has the digest, or else the empty one where it belongs. Some slot must be empty.
SEQ_FN i64 find_slot(const u64* table, i64 slots, i64 slot_words, Digest digest) {
  for (i64 slot = home_slot(digest.low, slots);; slot = slot + 1 == slots ? 0 : slot + 1) {
    const Digest held{table[slot * slot_words], table[slot * slot_words + 1]};
    if (held == digest || held.is_zero()) return slot;
  }
}

}  // namespace seq
