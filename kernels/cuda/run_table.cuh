// The runs of an output tile, in shared memory. A cell finds its run by counting bits, whatever the chain that made it.
#pragma once

#include "cuda/block.cuh"

namespace seq {

// The runs of one tile, by the tile's own cell numbers, which are below CELLS.
template <int CELLS, int RUNS> struct RunTable {
  static constexpr int WORDS_EACH = (CELLS / 32 + THREADS) / THREADS;
  static constexpr int WORDS = CELLS / 32 + 1;

  // Cell c of a run is at address + direction * c * its size. The direction is in the two top bits.
  u64 sources[RUNS];
  u16 first_cells[RUNS];
  u32 starts_run[WORDS + 1];  // a bit for each cell
  u16 runs_before[WORDS];
  u32 count;

  SEQ_FN void clear() {
    for (int word = threadIdx.x; word <= WORDS; word += THREADS) starts_run[word] = 0;
    if (threadIdx.x == 0) count = 0;
  }

  SEQ_FN void add(i32 first_cell, const u8* first_source, i32 direction, i64 cell_bytes) {
    u32 slot = atomicAdd(&count, 1u);
    sources[slot] = (u64(first_source) - direction * first_cell * cell_bytes) | u64(direction) << 62;
    first_cells[slot] = u16(first_cell);
    atomicOr(&starts_run[first_cell / 32], 1u << first_cell % 32);
  }

  // Puts the runs in order, between barriers of its own.
  SEQ_FN void sort() {
    __syncthreads();
    int first = threadIdx.x * WORDS_EACH, runs = 0, total;
#pragma unroll
    for (int word = first; word < first + WORDS_EACH; ++word) runs += word < WORDS ? __popc(starts_run[word]) : 0;
    u64 held[RUNS / THREADS];
#pragma unroll
    for (int at = 0; at < RUNS / THREADS; ++at) {
      if (at * THREADS + threadIdx.x < count) held[at] = sources[at * THREADS + threadIdx.x];
    }
    runs = block_exclusive_sum(runs, total);
#pragma unroll
    for (int word = first; word < first + WORDS_EACH; ++word) {
      if (word < WORDS) runs_before[word] = u16(runs), runs += __popc(starts_run[word]);
    }
    __syncthreads();
#pragma unroll
    for (int at = 0; at < RUNS / THREADS; ++at) {
      if (at * THREADS + threadIdx.x < total) sources[run_of(first_cells[at * THREADS + threadIdx.x])] = held[at];
    }
    __syncthreads();
  }

  SEQ_FN int run_of(u32 cell) const { return runs_before[cell / 32] + __popc(starts_run[cell / 32] << (31 - cell % 32)) - 1; }
  // Bit i says whether a run starts at cell + i, for as long as that stays within the word.
  SEQ_FN u32 starts_from(u32 cell) const { return starts_run[cell / 32] >> cell % 32; }

  SEQ_FN static i32 direction(u64 source) { return i32(source >> 32) >> 30; }
  SEQ_FN static const u8* address(u64 source, i32 cell_offset_bytes) {
    return reinterpret_cast<const u8*>(i64(source & ~(3ULL << 62)) + i64(direction(source)) * cell_offset_bytes);
  }
};

}  // namespace seq
