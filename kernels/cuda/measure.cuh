// The length pass of a fused chain: checks every row against every step, and writes the output's offsets.
// A null or refused row gets no cells.
//
// Neighbouring threads read and write neighbouring offsets. In between, a thread sums EACH neighbouring lengths in shared
// memory. The grid covers one row more than there are, whose offset is the total.
#pragma once

#include "cuda/block.cuh"
#include "cuda/chain.cuh"
#include "cuda/known_rows.cuh"

namespace seq {

// With EVEN, every row comes out `width` cells long unless it is refused, so no block has to wait for another.
template <class Source, class Steps, bool HAS_NULLS, bool EVEN, int EACH, int BLOCKS> struct Measure {
  static constexpr int MIN_BLOCKS = BLOCKS, TILE_ROWS = THREADS * EACH, BATCH = EACH < 4 ? EACH : 4;

  i64 rows;
  Source source;
  const u8* null_rows;
  i64* offsets;
  Fault* fault;
  u64* totals;  // zeroed; the cells that go into each step, and then the cells that come out
  i64 width;
  GridSum grid_sum;
  Steps chain;

  // A gap after each thread's rows keeps the threads in different banks.
  SEQ_FN static u32 slot_of(u32 row) { return row + row / EACH; }

  SEQ_FN u32 measure_row(i64 row, i64 length, u64 (&cells_in)[Steps::STEPS]) const {
    // The low byte of a fault's code. Going on after a fault, with nonsense, saves a branch at each step.
    u32 refused = ~0u, n = u32(length);
    chain.lay_out(row, i32(n), [&](int step, Layout layout) {
      cells_in[step] += n;
      n = u32(layout.length());
      if (!layout.valid || layout.length() > MAX_ROW_CELLS) refused = lesser<u32>(refused, step << 1 | layout.valid);
    });
    if (length > MAX_ROW_CELLS) refused = 1;
    if (refused == ~0u) return n;
    fault->report(fault_code(row, refused >> 1, refused & 1));
    return 0;
  }

  // Calls `take(row in the tile, its new length)`. The loads of a batch are all in flight before the first is used.
  template <class Take> SEQ_FN void measure_tile(i64 first, u64 (&cells_in)[Steps::STEPS], Take take) const {
    int count = int(lesser<i64>(rows - first, TILE_ROWS));
#pragma unroll 1
    for (int base = threadIdx.x; base < TILE_ROWS; base += BATCH * THREADS) {
      i64 lengths[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) lengths[at] = base + at * THREADS < count ? source.length(first, base + at * THREADS) : 0;
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        int own = base + at * THREADS;
        bool has_cells = own < count && !(HAS_NULLS && null_rows[first + own]);
        take(own, has_cells ? measure_row(first + own, lengths[at], cells_in) : 0);
      }
    }
  }

  SEQ_FN void run() const {
    __shared__ u64 warp_cells[Steps::STEPS][WARPS];
    __shared__ i64 sums[EVEN ? 1 : TILE_ROWS + THREADS];
    int thread = threadIdx.x;
    if (thread == 32) {
      i64 likely = i64(blockIdx.x) * TILE_ROWS, count = lesser<i64>(rows - likely, TILE_ROWS);  // tiles are dealt out in nearly this order
      source.prefetch(likely, count), chain.prefetch(likely, count);
    }
    i64 tile = EVEN ? blockIdx.x : grid_sum.take_tile(), first = tile * TILE_ROWS, own = 0;
    int written = int(lesser<i64>(rows + 1 - first, TILE_ROWS));

    u64 cells_in[Steps::STEPS] = {};
    measure_tile(first, cells_in, [&](int row, u32 length) {
      if constexpr (!EVEN) sums[slot_of(row)] = length;
      else if (own += length; row < written) offsets[first + row] = (first + row) * width;
    });
#pragma unroll
    for (int step = 0; step < Steps::STEPS; ++step) {
      u64 cells = warp_sum(cells_in[step]);
      if (thread % 32 == 0) warp_cells[step][thread / 32] = cells;
    }
    i64* own_sums = sums + (EVEN ? 0 : slot_of(thread * EACH));
    if constexpr (!EVEN) {
      __syncthreads();
#pragma unroll
      for (int at = 0; at < EACH; ++at) own += u32(own_sums[at]);
    }
    i64 total, before = block_exclusive_sum(own, total);
    if constexpr (!EVEN) {
      grid_sum.publish(tile, total);
#pragma unroll
      for (int at = 0; at < EACH; ++at) {
        u32 length = u32(own_sums[at]);
        own_sums[at] = before, before += length;
      }
      i64 start = grid_sum.look_back(tile, total);
#pragma unroll
      for (int at = 0; at < EACH; ++at) {
        int row = at * THREADS + thread;
        if (row < written) offsets[first + row] = start + sums[slot_of(row)];
      }
    }
    if (thread == Steps::STEPS) atomicAdd(totals + thread, u64(total));
    if (thread < Steps::STEPS) {
      u64 cells = 0;
      for (int warp = 0; warp < WARPS; ++warp) cells += warp_cells[thread][warp];
      atomicAdd(totals + thread, cells);
    }
  }
};

}  // namespace seq
