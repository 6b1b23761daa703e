// Makes a selection in one pass, and with it compacts one buffer of scalar cells.
//
// A predicate's `apply<LANES>(first)` gives the bits of so many neighbouring cells. A warp takes one span, in ROUNDS rounds.
// It packs its kept cells together in shared memory while the earlier blocks' counts arrive, and then writes them out.
#pragma once

#include "common/selection.h"
#include "cuda/block.cuh"

namespace seq {

template <class Bits, bool PLAIN> struct DiffersByLanes : Differs<Bits, PLAIN> {
  template <int LANES> SEQ_FN u32 apply(i64 first) const {
    u32 kept = 0;
    if constexpr (PLAIN) {
      auto cells = Pack<Bits, LANES>::load(this->values + first);
      Bits value = __ldg(this->value);
      bool by_bits = !this->infinity;
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) kept |= u32(cells.lanes[lane] != value) << lane;
      if (sizeof(Bits) == 1 || by_bits) return kept;
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) kept &= ~(u32(!this->bits_differ(cells.lanes[lane], value)) << lane);
    } else {
#pragma unroll 1
      for (int lane = 0; lane < LANES; ++lane) kept |= u32((*this)(first + lane)) << lane;
    }
    return kept;
  }
};

// For wide cells, which one thread would be slow to compare: called for each LANES elements, it sets a zeroed flag for
// each cell that differs.
template <class Bits, int LANES, int CELL_ELEMENTS> struct FlagDiffering {
  Differs<Bits, false> differs;
  u8* flags;

  SEQ_FN void operator()(u64 item) const {
    u64 first = item * LANES, element = first % CELL_ELEMENTS;
    bool any = false;
    if constexpr (LANES == 1) {
      any = differs.element_differs(first, element);
    } else {
      auto own = Pack<Bits, LANES>::load(differs.values + first), wanted = Pack<Bits, LANES>::load(differs.value + element);
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) any |= differs.bits_differ(own.lanes[lane], wanted.lanes[lane]);
    }
    if (any) flags[first / CELL_ELEMENTS] = 1;
  }
};

// With COMPACTS, LANES cells of the buffer have 16 bytes, to which it is aligned.
template <class Predicate, int LANES, int ROUNDS, bool COMPACTS, int BLOCKS> struct Select {
  using Unit = typename UnitOf<16 / LANES>::Type;
  static constexpr int MIN_BLOCKS = BLOCKS, SPAN = 32 * LANES * ROUNDS, WORDS = SPAN / 32, LANES_IN_WORD = 32 / LANES;

  i64 cells;
  Selection selection;
  i64* total;
  GridSum grid_sum;
  Compaction compaction;
  Predicate keeps;

  struct Span {
    uint4 staged[COMPACTS ? 32 * ROUNDS + 1 : 1];
    u32 bits[WORDS];
    u16 ranks[WORDS];
  };

  SEQ_FN void decide(Span& span, i64 first) const {
    constexpr int BATCH = 4;
    int lane = threadIdx.x % 32;
    const Unit* source = reinterpret_cast<const Unit*>(compaction.source) + first;
    if (first + SPAN > cells) {
#pragma unroll 1
      for (int at = lane; at < SPAN; at += 32) {
        u32 bits = __ballot_sync(ALL_LANES, first + at < cells && keeps.template apply<1>(first + at));
        if (lane == 0) span.bits[at / 32] = bits;
        if (COMPACTS && bits >> lane & 1) reinterpret_cast<Unit*>(span.staged)[at] = source[at];
      }
      return;
    }
#pragma unroll 1
    for (int base = lane; base < 32 * ROUNDS; base += 32 * BATCH) {
      uint4 loaded[BATCH];
      u32 kept[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        if constexpr (COMPACTS) loaded[at] = __ldg(reinterpret_cast<const uint4*>(source) + base + 32 * at);
      }
#pragma unroll
      for (int at = 0; at < BATCH; ++at) kept[at] = keeps.template apply<LANES>(first + (base + 32 * at) * LANES);
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        u32 bits = kept[at] << lane % LANES_IN_WORD * LANES;
#pragma unroll
        for (int distance = 1; distance < LANES_IN_WORD; distance *= 2) bits |= __shfl_xor_sync(ALL_LANES, bits, distance);
        if (lane % LANES_IN_WORD == 0) span.bits[(base + 32 * at) / LANES_IN_WORD] = bits;
        if constexpr (COMPACTS) span.staged[base + 32 * at] = loaded[at];
      }
    }
  }

  // Writes the span's words, and returns how many cells it keeps.
  SEQ_FN int count(Span& span, i64 first) const {
    int kept = 0;
#pragma unroll
    for (int base = 0; base < WORDS; base += 32) {
      int word = base + threadIdx.x % 32;
      u32 bits = word < WORDS ? span.bits[word] : 0;
      int through_own = warp_inclusive_sum(__popc(bits)), before = kept + through_own - __popc(bits);
      if (word < WORDS) span.ranks[word] = u16(before);
      if (word < WORDS && first + 32 * word <= cells) selection.words[first / 32 + word] = u64(before) << 32 | bits;
      kept += __shfl_sync(ALL_LANES, through_own, 31);
    }
    return kept;
  }

  // In place: a cell only ever moves towards the start.
  SEQ_FN void pack(Span& span) const {
#pragma unroll 2
    for (int vector = threadIdx.x % 32; vector < 32 * ROUNDS; vector += 32) {
      auto own = bit_cast<Pack<Unit, LANES>>(span.staged[vector]);
      u32 bits = span.bits[vector / LANES_IN_WORD], skipped = vector % LANES_IN_WORD * LANES;
      Unit* next = reinterpret_cast<Unit*>(span.staged) + span.ranks[vector / LANES_IN_WORD] + __popc(bits & ((1u << skipped) - 1));
      bits >>= skipped;
      __syncwarp();
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
        if (bits >> lane & 1) *next++ = own.lanes[lane];
      }
    }
  }

  SEQ_FN void write(const Span& span, u8* out, int bytes) const {
    const u32* words = reinterpret_cast<const u32*>(span.staged);
    int lane = threadIdx.x % 32, head = sizeof(Unit) >= 4 ? 0 : lesser(bytes, int(-u64(out) % 4)), whole = (bytes - head) / 4;
#pragma unroll 4
    for (int at = lane; at < whole; at += 32) {
      reinterpret_cast<u32*>(out + head)[at] = sizeof(Unit) >= 4 ? words[at] : __funnelshift_r(words[at], words[at + 1], 8 * head);
    }
    int edge = lane < head ? lane : lane + 4 * whole;
    if (sizeof(Unit) < 4 && edge < bytes) out[edge] = reinterpret_cast<const u8*>(words)[edge];
  }

  SEQ_FN void run() const {
    __shared__ Span spans[WARPS];
    Span& span = spans[threadIdx.x / 32];
    i64 likely = i64(blockIdx.x) * WARPS * SPAN;  // tiles are dealt out in nearly this order
    if (COMPACTS && threadIdx.x == 32) prefetch(reinterpret_cast<const Unit*>(compaction.source) + likely, lesser<i64>(cells - likely, WARPS * SPAN));
    i64 tile = grid_sum.take_tile(), number = tile * WARPS + threadIdx.x / 32;
    decide(span, number * SPAN);
    __syncwarp();
    int in_tile, kept = count(span, number * SPAN), before = sum_of_earlier_warps(kept, in_tile);
    grid_sum.publish(tile, in_tile);
    if constexpr (COMPACTS) pack(span);
    i64 rank = grid_sum.look_back(tile, in_tile) + before;
    if (threadIdx.x % 32 == 0) selection.span_ranks[number] = rank;
    if (threadIdx.x == 0 && tile == gridDim.x - 1) *total = rank + in_tile;
    if constexpr (COMPACTS) write(span, compaction.out + rank * sizeof(Unit), kept * sizeof(Unit));
  }
};

}  // namespace seq
