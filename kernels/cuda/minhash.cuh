// Rows' MinHash sketches. A block fills the slots for one tile of a row's N-grams, in shared memory.
//
// SketchLaterTiles runs first, with a block for each tile but the first of the rows that have several, and merges
// their slots in `merged`. Sketch then has a block for each row.
#pragma once

#include "common/minhash.h"
#include "cuda/block.cuh"

namespace seq {

template <int KIND> struct TileSketcher : SketchArguments {
  static constexpr int EACH = NGRAM_TILE / THREADS;
  // The throws between two looks for an empty slot, at least.
  static constexpr int BATCH = 4 * THREADS;

  const i64* long_numbers;  // for each row, its number among those with several tiles or -1; null if there are none
  u32* merged;              // MINHASH_SLOTS for each of those rows, inverted so that they start as zeros

  // Puts the tile's N-grams in `ngrams`, without most repeats, and returns their number. A barrier ends it.
  SEQ_FN int list_ngrams(i64 row, i64 tile, u64* ngrams) const {
    __shared__ u32 owners[NGRAM_TILE];
    __shared__ int listed;
    const int length = ngram_cells(row), count = int(lesser<i64>(NGRAM_TILE, ngram_count(row) - tile * NGRAM_TILE));
    const i64 first = offsets[row] + tile * NGRAM_TILE;
    const int thread = threadIdx.x;
    for (int at = thread; at < count + length - 1; at += THREADS) ngrams[at] = cell_code(cells, KIND, first + at).low;
    if (thread == 0) listed = 0;
    __syncthreads();

    u64 own[EACH] = {};
    for (int place = 0; place < length && thread < count; ++place) {
      const u64 weight = place_weight(place).low;
#pragma unroll
      for (int item = 0; item < EACH; ++item) {
        if (item * THREADS + thread < count) own[item] += ngrams[item * THREADS + thread + place] * weight;
      }
    }
    __syncthreads();

    // Any one of the N-grams that share an entry of `owners` gets it, and its repeats are left out.
#pragma unroll
    for (int item = 0; item < EACH; ++item) {
      const int at = item * THREADS + thread;
      if (at < count) ngrams[at] = own[item], atomicExch(&owners[(own[item] >> 32) % NGRAM_TILE], u32(at));
    }
    __syncthreads();
    u32 kept = 0;
#pragma unroll
    for (int item = 0; item < EACH; ++item) {
      const int at = item * THREADS + thread;
      if (at >= count) continue;
      const int owner = owners[(own[item] >> 32) % NGRAM_TILE];
      if (owner == at || ngrams[owner] != own[item]) kept |= 1u << item;
    }
    __syncthreads();

    int next = kept ? atomicAdd(&listed, count_bits(kept)) : 0;
#pragma unroll
    for (int item = 0; item < EACH; ++item) {
      if (kept >> item & 1) ngrams[next++] = own[item];
    }
    __syncthreads();
    return listed;
  }

  // Returns the tile's slots, after a barrier.
  SEQ_FN u32* fill_slots(i64 row, i64 tile) const {
    __shared__ u64 ngrams[NGRAM_TILE + MAX_NGRAM];
    __shared__ u32 slots[MINHASH_SLOTS];
    __shared__ u32 unfinished;  // the last count of rounds that left a slot empty
    for (int slot = threadIdx.x; slot < MINHASH_SLOTS; slot += THREADS) slots[slot] = EMPTY_SLOT;
    if (threadIdx.x == 0) unfinished = 0;
    const u32 count = list_ngrams(row, tile, ngrams), batch_rounds = (BATCH + count - 1) / count;
    for (u32 done = 0; done < MAX_ROUNDS;) {
      const u32 rounds = lesser(batch_rounds, MAX_ROUNDS - done);
      for (u32 item = threadIdx.x; item < rounds * count; item += THREADS) {
        const u32 round = done + item / count;
        const u64 thrown = throw_of(throw_start(ngrams[item % count], round), lowest_value(round));
        atomicMin(&slots[thrown >> 32], u32(thrown));
      }
      done += rounds;
      __syncthreads();
      bool has_empty = false;
      for (int slot = threadIdx.x; slot < MINHASH_SLOTS; slot += THREADS) has_empty |= slots[slot] == EMPTY_SLOT;
      if (has_empty) atomicMax(&unfinished, done);
      __syncthreads();
      if (unfinished != done) break;
    }
    return slots;
  }
};

template <int KIND> struct SketchLaterTiles : TileSketcher<KIND> {
  const i64* tiles;  // for each block: the row, and the tile's number in it

  SEQ_FN void run() const {
    const i64 row = tiles[2 * i64(blockIdx.x)];
    const u32* slots = this->fill_slots(row, tiles[2 * i64(blockIdx.x) + 1]);
    u32* merged = this->merged + this->long_numbers[row] * MINHASH_SLOTS;
    for (int slot = threadIdx.x; slot < MINHASH_SLOTS; slot += THREADS) atomicMax(&merged[slot], ~slots[slot]);
  }
};

template <int KIND> struct Sketch : TileSketcher<KIND> {
  SEQ_FN void run() const {
    const i64 row = blockIdx.x;
    u32* slots = this->fill_slots(row, 0);
    if (this->long_numbers && this->long_numbers[row] >= 0) {
      const u32* merged = this->merged + this->long_numbers[row] * MINHASH_SLOTS;
      for (int slot = threadIdx.x; slot < MINHASH_SLOTS; slot += THREADS) slots[slot] = lesser(slots[slot], ~merged[slot]);
      __syncthreads();
    }
    for (int word = threadIdx.x; word < SIGNATURE_WORDS + this->bands; word += THREADS) {
      this->sketch_of(row)[word] =
          word < SIGNATURE_WORDS ? this->signature_word(slots, word) : this->band_key(slots, word - SIGNATURE_WORDS);
    }
  }
};

}  // namespace seq
