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

// Writes the low words of the codes of `count` cells.
SEQ_FN void load_codes(const void* cells, i64 kind, i64 first, int count, u64* __restrict codes) {
  SEQ_WITH_KIND(kind, for (int at = 0; at < count; ++at) codes[at] = cell_code(cells, KIND, first + at).low)
}

// Writes the 64-bit hash of the `length` codes from each of `count` places.
SEQ_FN void hash_runs(const u64* __restrict codes, int count, int length, u64* __restrict hashes) {
  for (int at = 0; at < count; ++at) hashes[at] = 0;
  for (int place = 0; place < length; ++place) {
    const u64 weight = place_weight(place).low;
    for (int at = 0; at < count; ++at) hashes[at] += codes[at + place] * weight;
  }
}

}  // namespace seq
