// Hashes of runs of cells. A run's hash is the sum of its cells' codes, each times the weight of its place in the run.
// So the hash of a run's start is a partial sum. The low words alone give a 64-bit hash.
#pragma once

#include "common/digest.h"

namespace seq {

constexpr int MAX_NGRAM = 1024;
// The N-grams that are hashed together, in the cache or in shared memory.
constexpr int NGRAM_TILE = 2048;

SEQ_FN Digest cell_code(const void* cells, i64 kind, i64 at) { return term(0, digest_at(cells, kind, at)); }

SEQ_FN Digest place_weight(int place) {
  const Digest random = term(place, {0, INT64_TAG});
  return {random.low | 1, random.high | 1};
}

}  // namespace seq
