// MinHash by "fast similarity sketching" (Dahlgaard, Knudsen and Thorup, 2017).
//
// In round after round, each of a row's N-grams is thrown at a random slot with a random value, and a slot keeps the
// least value of the earliest round that hits it. Two rows agree in a slot with a probability of their Jaccard
// similarity, however few N-grams they have, and a long row needs one round. Throws may be made in any order and any
// number of times, and the slots of a union are the least of its parts'.
//
// A row's sketch is SIGNATURE_WORDS words with 4 bits of each slot, and then a key for each band.
#pragma once

#include "common/ngrams.h"

namespace seq {

constexpr int MINHASH_SLOTS = 512;
constexpr int SIGNATURE_WORDS = MINHASH_SLOTS / 16;
constexpr u32 EMPTY_SLOT = 0xffffffffu, LATER_ROUND = 0x80000000u;
// One N-gram leaves a slot empty after so many rounds with a probability of 1e-24.
constexpr u32 MAX_ROUNDS = 32000;

// A throw has its slot in the high half, and its value in the low one. A value is the lowest of its round, plus random
// bits: 31 in round 0, since a long row throws millions of N-grams at each slot, and 16 later.
SEQ_FN u64 lowest_value(u64 round) { return round ? LATER_ROUND | round << 16 : 0; }

SEQ_FN u64 throw_of(u64 start, u64 lowest) {
  const u64 random = split_mix(start);
  return (random & (u64(MINHASH_SLOTS - 1) << 32 | (lowest ? 0xffff : LATER_ROUND - 1))) | lowest;
}

SEQ_FN u64 throw_start(u64 ngram, u64 round) { return ngram + round * GOLDEN_STEP; }

struct SketchArguments {
  i64 rows;
  const i64* offsets;
  const void* cells;
  i64 kind;
  i64 ngram;
  i64 bands;
  i64 band_slots;  // all bands together have at most MINHASH_SLOTS
  u64* sketches;

  // A row that is shorter than `ngram` is one N-gram.
  SEQ_FN int ngram_cells(i64 row) const { return int(lesser(ngram, offsets[row + 1] - offsets[row])); }
  SEQ_FN i64 ngram_count(i64 row) const { return offsets[row + 1] - offsets[row] - ngram_cells(row) + 1; }
  SEQ_FN u64* sketch_of(i64 row) const { return sketches + row * (SIGNATURE_WORDS + bands); }

  SEQ_FN static u64 signature_word(const u32* slots, int word) {
    u64 bits = 0;
    for (int part = 0; part < 16; ++part) bits |= u64(slots[part * SIGNATURE_WORDS + word] & 15) << 4 * part;
    return bits;
  }

  // The high half names the row's bucket. The low half has 4 bits of each of the next slots, so that similar rows
  // lie close together in a crowded bucket that is sorted by it.
  SEQ_FN u64 band_key(const u32* slots, int band) const {
    const int count = int(band_slots), first = band * count;
    u64 bucket = 0;
    for (int at = 0; at < count; ++at) bucket += split_mix(u64(at + 1) << 32 | slots[first + at]);
    u32 order = 0;
    for (int at = 0; at < 8; ++at) order = order << 4 | (slots[(first + count + at) % MINHASH_SLOTS] & 15);
    return bucket >> 32 << 32 | order;
  }
};

}  // namespace seq
