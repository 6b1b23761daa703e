// Rows' MinHash sketches. Hashes and throws are worked out in vectors, and only the slots are updated one by one.
#include "common/minhash.h"

#include "cpu/digest.h"

namespace seq {
namespace {

struct Sketcher {
  // The throws between two looks at the slots, at least.
  static constexpr int BATCH = 256;
  static constexpr int OWNERS = 2 * NGRAM_TILE;

  alignas(64) u32 slots[MINHASH_SLOTS];
  alignas(64) u64 codes[NGRAM_TILE + MAX_NGRAM];
  alignas(64) u64 ngrams[NGRAM_TILE];
  alignas(64) u32 rounds[NGRAM_TILE], targets[NGRAM_TILE], values[NGRAM_TILE];
  u16 owners[OWNERS] = {};

  // The last round that could still change a slot.
  SEQ_FN u32 last_round() const {
    u32 highest = 0;
    for (u32 value : slots) highest = greater(highest, value);
    return round_of(highest);
  }

  // Leaves out most repeats, so that a row of padding needs no more throws than others. An entry of `owners` is
  // checked before it counts, so those of earlier tiles do no harm.
  SEQ_FN int drop_repeats(int count) {
    int kept = 0;
    for (int at = 0; at < count; ++at) {
      const u64 ngram = ngrams[at];
      u16& owner = owners[(ngram >> 32) % OWNERS];
      const bool is_repeat = (owner < kept) & (ngrams[owner] == ngram);
      ngrams[kept] = ngram;
      owner = is_repeat ? owner : kept;
      kept += !is_repeat;
    }
    return kept;
  }

  SEQ_FN void throw_tile(int count) {
    if (last_round() > 0) count = drop_repeats(count);
    // A few N-grams are listed again for each round of a batch, to fill the vectors.
    const u32 batch_rounds = (BATCH + count - 1) / count;
    const int batch = batch_rounds * count;
    for (int at = 0; at < count; ++at) rounds[at] = 0;
    for (int at = count; at < batch; ++at) ngrams[at] = ngrams[at - count], rounds[at] = rounds[at - count] + 1;
    for (u32 done = 0; done < MAX_ROUNDS && done <= last_round(); done += batch_rounds) {
      for (int at = 0; at < batch; ++at) {
        const Throw thrown = throw_of(ngrams[at], done + rounds[at]);
        targets[at] = thrown.slot, values[at] = thrown.value;
      }
#pragma GCC unroll 4
      for (int at = 0; at < batch; ++at) slots[targets[at]] = lesser(slots[targets[at]], values[at]);
    }
  }
};

struct Sketch : SketchArguments {
  SEQ_WIDEST_VECTORS void run() const {
    const SketchArguments it = *this;
    Sketcher sketcher;
    std::memset(sketcher.ngrams, 0, sizeof sketcher.ngrams);
    for (i64 row = 0; row < it.rows; ++row) {
      for (u32& slot : sketcher.slots) slot = EMPTY_SLOT;
      const int length = it.ngram_cells(row);
      for (i64 done = 0, total = it.ngram_count(row); done < total; done += NGRAM_TILE) {
        const int count = int(lesser<i64>(NGRAM_TILE, total - done));
        load_codes(it.cells, it.kind, it.offsets[row] + done, count + length - 1, sketcher.codes);
        hash_runs(sketcher.codes, count, length, sketcher.ngrams);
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
