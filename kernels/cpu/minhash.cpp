// Rows' MinHash sketches. Hashes and throws are worked out in vectors, and only the slots are updated one by one.
#include "common/minhash.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "cpu/digest.h"

namespace seq {
namespace {

#if defined(__x86_64__)
const bool HAS_AVX512 = (__builtin_cpu_init(), __builtin_cpu_supports("avx512f"));

// Keeps only the throws at slots whose value is above `lowest`, and returns their number. After the first rounds that
// is few. A bit for each slot fits in one register. It saves a quarter of the time on rows of up to 240 cells.
__attribute__((target("avx512f,popcnt"))) int keep_promising(const u32* slots, u32 lowest, u64* throws, int count) {
  alignas(64) u16 open_bits[MINHASH_SLOTS / 16];
  for (int at = 0; at < MINHASH_SLOTS / 16; ++at) {
    open_bits[at] = _mm512_cmpgt_epu32_mask(_mm512_load_si512(slots + 16 * at), _mm512_set1_epi32(lowest));
  }
  const __m512i open = _mm512_load_si512(open_bits);
  int kept = 0;
  for (int at = 0; at < count; at += 8) {
    const __mmask8 all = 0xff, real = count - at < 8 ? (1 << (count - at)) - 1 : all;
    const __m512i some = _mm512_load_si512(throws + at), slot = _mm512_maskz_srli_epi64(all, some, 32);
    const __m512i word = _mm512_maskz_permutexvar_epi64(all, _mm512_maskz_srli_epi64(all, slot, 6), open);
    const __mmask8 is_open = _mm512_mask_test_epi64_mask(real, _mm512_maskz_rorv_epi64(all, word, slot), _mm512_set1_epi64(1));
    _mm512_storeu_si512(throws + kept, _mm512_mask_compress_epi64(some, is_open, some));
    kept += __builtin_popcount(is_open);
  }
  return kept;
}
#else
constexpr bool HAS_AVX512 = false;
int keep_promising(const u32*, u32, u64*, int count) { return count; }
#endif

struct Sketcher : RunHasher {
  // The throws between two looks at the slots, at least.
  static constexpr int BATCH = 384;
  // Distinct N-grams fill all slots in about 3,500 throws. A tile that needs far more has many repeats.
  static constexpr int USUAL_THROWS = 6000;
  static constexpr int OWNERS = 2 * NGRAM_TILE;

  alignas(64) u32 slots[MINHASH_SLOTS];
  alignas(64) u64 starts[2 * BATCH], rounds[2 * BATCH];
  alignas(64) u64 throws[NGRAM_TILE] = {};
  u16 owners[OWNERS] = {};

  using RunHasher::RunHasher;

  SEQ_FN bool needs_round(u32 round) const {
    u32 highest = 0;
    for (u32 value : slots) highest = greater(highest, value);
    return highest > lowest_value(round) && round < MAX_ROUNDS;
  }

  // Leaves out most repeats, so that a row of padding needs no more throws than others. An entry of `owners` is
  // checked before it counts, so those of earlier tiles do no harm.
  SEQ_FN int drop_repeats(int count) {
    int kept = 0;
    for (int at = 0; at < count; ++at) {
      const u64 ngram = hashes[at];
      u16& owner = owners[(ngram >> 32) % OWNERS];
      const bool is_repeat = (owner < kept) & (hashes[owner] == ngram);
      hashes[kept] = ngram;
      owner = is_repeat ? owner : kept;
      kept += !is_repeat;
    }
    return kept;
  }

  SEQ_FN void land(int count, u32 first_round) {
    if (HAS_AVX512 && first_round) count = keep_promising(slots, u32(lowest_value(first_round)), throws, count);
#pragma GCC unroll 4
    for (int at = 0; at < count; ++at) slots[throws[at] >> 32] = lesser(slots[throws[at] >> 32], u32(throws[at]));
  }

  SEQ_FN void throw_round(int count, u32 round) {
    const u64 lowest = lowest_value(round);
    for (int at = 0; at < count; ++at) throws[at] = throw_of(throw_start(hashes[at], round), lowest);
    land(count, round);
  }

  // Lists a few N-grams again for each of several rounds, to fill the vectors. `round` is past the first.
  SEQ_FN void throw_batches(int count, u32 round, u32 last) {
    const u32 batch_rounds = (BATCH + count - 1) / count;
    const int batch = batch_rounds * count;
    for (u64 later = 0, at = 0; later < batch_rounds; ++later) {
      for (int item = 0; item < count; ++item, ++at) starts[at] = throw_start(hashes[item], later), rounds[at] = later << 16;
    }
    for (; round < last && needs_round(round); round += batch_rounds) {
      const u64 lowest = lowest_value(round);
      for (int at = 0; at < batch; ++at) throws[at] = throw_of(throw_start(starts[at], round), LATER_ROUND | (lowest + rounds[at]));
      land(batch, round);
    }
  }

  // Throws until no slot can change or round `last` has come.
  SEQ_FN void throw_rounds(int count, u32 round, u32 last) {
    if (count < BATCH / 2) return throw_batches(count, round, last);
    for (; round < last && needs_round(round); ++round) throw_round(count, round);
  }

  SEQ_FN void throw_tile(int count) {
    const u32 usual_rounds = 1 + USUAL_THROWS / count;
    throw_round(count, 0);
    throw_rounds(count, 1, usual_rounds);
    if (needs_round(usual_rounds)) throw_rounds(drop_repeats(count), usual_rounds, MAX_ROUNDS);
  }
};

struct Sketch : SketchArguments {
  SEQ_WIDEST_VECTORS void run() const {
    const SketchArguments it = *this;
    Sketcher sketcher(int(it.ngram));
    for (i64 row = 0; row < it.rows; ++row) {
      for (u32& slot : sketcher.slots) slot = EMPTY_SLOT;
      const int length = it.ngram_cells(row);
      for (i64 done = 0, total = it.ngram_count(row); done < total; done += NGRAM_TILE) {
        const int count = int(lesser<i64>(NGRAM_TILE, total - done));
        sketcher.load(it.cells, it.kind, it.offsets[row] + done, count + length - 1);
        sketcher.hash(count, length);
        sketcher.throw_tile(count);
      }
      u64* __restrict sketch = it.sketch_of(row);
      for (int word = 0; word < SIGNATURE_WORDS; ++word) sketch[word] = signature_word(sketcher.slots, word);
      for (int band = 0; band < it.bands; ++band) sketch[SIGNATURE_WORDS + band] = it.band_key(sketcher.slots, band);
    }
  }
};

SEQ_KERNEL(Sketch)
SEQ_EXPORT(MINHASH_SLOTS) SEQ_EXPORT(SIGNATURE_WORDS)

}  // namespace
}  // namespace seq
