// What the CPU's hashing kernels share.
#pragma once

#include "common/ngrams.h"
#include "cpu/registry.h"

// As SEQ_WIDE_VECTORS, and also for AVX-512, which multiplies 64-bit lanes in one instruction.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define SEQ_WIDEST_VECTORS __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else
#define SEQ_WIDEST_VECTORS SEQ_WIDE_VECTORS
#endif

// Runs the statement with KIND as the constant that `kind` equals.
#define SEQ_KIND_CASE(value, ...) case value: { constexpr i64 KIND = value; __VA_ARGS__; } break;
#define SEQ_WITH_KIND(kind, ...)                                                                            \
  switch (kind) {                                                                                           \
    SEQ_KIND_CASE(-1, __VA_ARGS__) SEQ_KIND_CASE(-2, __VA_ARGS__) SEQ_KIND_CASE(-4, __VA_ARGS__)            \
    SEQ_KIND_CASE(-8, __VA_ARGS__) SEQ_KIND_CASE(1, __VA_ARGS__) SEQ_KIND_CASE(2, __VA_ARGS__)              \
    SEQ_KIND_CASE(4, __VA_ARGS__) SEQ_KIND_CASE(8, __VA_ARGS__) SEQ_KIND_CASE(FLOAT32_CELLS, __VA_ARGS__)   \
    SEQ_KIND_CASE(FLOAT64_CELLS, __VA_ARGS__) SEQ_KIND_CASE(DIGEST_CELLS, __VA_ARGS__)                      \
  }

namespace seq {

// The codes of a tile of cells, and the 64-bit hashes of the runs that start in it.
struct RunHasher {
  // The places whose sums stay in registers together.
  static constexpr int LANES = 32;

  alignas(64) u64 codes[NGRAM_TILE + MAX_NGRAM] = {};
  alignas(64) u64 hashes[NGRAM_TILE] = {};
  u64 weights[MAX_NGRAM];

  explicit RunHasher(int ngram) {
    for (int place = 0; place < ngram; ++place) weights[place] = place_weight(place).low;
  }

  SEQ_FN void load(const void* __restrict cells, i64 kind, i64 first, int count) {
    SEQ_WITH_KIND(kind, for (int at = 0; at < count; ++at) codes[at] = cell_code(cells, KIND, first + at).low)
  }

  // Hashes the `length` codes from each of at least `count` places.
  SEQ_FN void hash(int count, int length) {
    for (i64 first = 0; first < count; first += LANES) {
      u64 sums[LANES] = {};
      for (i64 place = 0; place < length; ++place) {
#pragma GCC unroll 4
        for (int lane = 0; lane < LANES; ++lane) sums[lane] += codes[first + place + lane] * weights[place];
      }
      std::memcpy(hashes + first, sums, sizeof sums);
    }
  }
};

}  // namespace seq
