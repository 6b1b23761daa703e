// The length pass of a fused chain: checks every row against every step, and writes the output's offsets.
// A null or refused row gets no cells. A block takes THREADS * ITEMS rows.
#pragma once

#include "cuda/block.cuh"
#include "cuda/chain.cuh"

namespace seq {

template <class Steps, int ITEMS> struct Measure {
  i64 rows;
  Rows source;
  const u8* null_rows;
  i64* offsets;
  Fault* fault;
  u64* totals;  // zeroed; the cells that go into each step, and then the cells that come out
  GridSum grid_sum;
  Steps chain;

  SEQ_FN i64 measure_row(i64 row, i64 n, i64 (&cells_in)[Steps::STEPS]) const {
    if (n > MAX_ROW_CELLS) return fault->report(fault_code(row, 0, true)), 0;
    chain.lay_out(row, i32(n), [&](int step, Layout layout) {
      cells_in[step] += n;
      n = layout.length();
      if (layout.valid && n <= MAX_ROW_CELLS) return true;
      fault->report(fault_code(row, step, layout.valid));
      n = 0;
      return false;
    });
    return n;
  }

  // One word of padding for each thread keeps both access patterns off each other's banks.
  SEQ_FN static int padded(int item) { return item + item / ITEMS; }

  SEQ_FN void run() const {
    __shared__ i64 lengths[THREADS * (ITEMS + 1)];
    __shared__ i64 warp_cells[Steps::STEPS][WARPS];
    i64 tile = grid_sum.take_tile(), first = tile * THREADS * ITEMS;
    int thread = threadIdx.x;

    i64 source_lengths[ITEMS], cells_in[Steps::STEPS] = {};
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      i64 row = lesser(first + item * THREADS + thread, rows - 1);
      source_lengths[item] = source.end(row) - source.start(row);
    }
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) lengths[padded(item * THREADS + thread)] = source_lengths[item];
#pragma unroll 2
    for (int item = thread; item < THREADS * ITEMS; item += THREADS) {
      i64 row = first + item;
      bool has_cells = row < rows && !(null_rows && null_rows[row]);
      lengths[padded(item)] = has_cells ? measure_row(row, lengths[padded(item)], cells_in) : 0;
    }
#pragma unroll
    for (int step = 0; step < Steps::STEPS; ++step) {
      i64 cells = warp_sum(cells_in[step]);
      if (thread % 32 == 0) warp_cells[step][thread / 32] = cells;
    }
    __syncthreads();

    i64* own = lengths + padded(thread * ITEMS);
    i64 sum = 0, total;
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) sum += own[item];
    sum = block_exclusive_sum(sum, total);
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) own[item] = sum += own[item];
    i64 before = grid_sum.before(tile, total);

#pragma unroll
    for (int item = thread; item < THREADS * ITEMS; item += THREADS) {
      if (first + item < rows) offsets[first + item + 1] = before + lengths[padded(item)];
    }
    if (tile == 0 && thread == 0) offsets[0] = 0;
    if (thread == Steps::STEPS) atomicAdd(totals + thread, u64(total));
    if (thread < Steps::STEPS) {
      i64 cells = 0;
      for (int warp = 0; warp < WARPS; ++warp) cells += warp_cells[thread][warp];
      atomicAdd(totals + thread, u64(cells));
    }
  }
};

}  // namespace seq
