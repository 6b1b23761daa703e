// The length pass of a fused chain: checks every row against every step, and writes the output's offsets.
// A null or refused row gets no cells.
//
// A thread takes four neighbouring rows in each of ROUNDS rounds, so their offsets are summed in registers and written
// as whole vectors. The grid covers one row more than there are, whose offset is the total. `offsets` is aligned to 16.
#pragma once

#include "cuda/block.cuh"
#include "cuda/chain.cuh"

namespace seq {

// With EVEN, every row comes out `width` cells long unless it is refused, so no block has to wait for another.
template <class Steps, bool EVEN, int ROUNDS, int BLOCKS> struct Measure {
  static constexpr int MIN_BLOCKS = BLOCKS;

  i64 rows;
  Rows source;
  const u8* null_rows;
  i64* offsets;
  Fault* fault;
  u64* totals;  // zeroed; the cells that go into each step, and then the cells that come out
  i64 width;
  GridSum grid_sum;
  Steps chain;

  // A length past MAX_ROW_CELLS stays past it.
  SEQ_FN void load_lengths(i64 first, u32 (&lengths)[4]) const {
    auto narrowed = [](i64 length) { return u32(length) | (length >> 32 ? 1u << 31 : 0); };
    if (source.are_contiguous() && first + 4 <= rows && source.starts && u64(source.starts) % 16 == 0) {
      auto starts = Pack<i64, 4>::load(source.starts + first);
      i64 end = __ldg(source.starts + first + 4);
#pragma unroll
      for (int at = 0; at < 4; ++at) lengths[at] = narrowed((at < 3 ? starts.lanes[(at + 1) % 4] : end) - starts.lanes[at]);
    } else {
#pragma unroll
      for (int at = 0; at < 4; ++at) lengths[at] = first + at < rows ? narrowed(source.end(first + at) - source.start(first + at)) : 0;
    }
  }

  SEQ_FN u32 measure_row(i64 row, u32 n, u64 (&cells_in)[Steps::STEPS]) const {
    int refused = n > MAX_ROW_CELLS ? 1 : -1;  // the low byte of a fault's code
    if (refused < 0) {
      chain.lay_out(row, i32(n), [&](int step, Layout layout) {
        cells_in[step] += n;
        n = u32(layout.length());
        if (!layout.valid || layout.length() > MAX_ROW_CELLS) refused = step << 1 | layout.valid;
        return refused < 0;
      });
    }
    if (refused < 0) return n;
    fault->report(fault_code(row, refused >> 1, refused & 1));
    return 0;
  }

  SEQ_FN void run() const {
    __shared__ u64 warp_cells[Steps::STEPS][WARPS];
    int thread = threadIdx.x, lane = thread % 32;
    i64 tile = EVEN ? blockIdx.x : grid_sum.take_tile(), first = (tile * WARPS + thread / 32) * (128 * ROUNDS) + 4 * lane;

    u32 lengths[ROUNDS][4];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) load_lengths(first + 128 * round, lengths[round]);
    u64 cells_in[Steps::STEPS] = {};
    i64 before[ROUNDS], in_warp = 0;
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
      i64 own = 0;
#pragma unroll
      for (int at = 0; at < 4; ++at) {
        i64 row = first + 128 * round + at;
        bool has_cells = row < rows && !(null_rows && null_rows[row]);
        own += lengths[round][at] = has_cells ? measure_row(row, lengths[round][at], cells_in) : 0;
      }
      i64 through_own = warp_inclusive_sum(own);
      before[round] = in_warp + through_own - own;
      in_warp += __shfl_sync(ALL_LANES, through_own, 31);
    }
#pragma unroll
    for (int step = 0; step < Steps::STEPS; ++step) {
      u64 cells = warp_sum(cells_in[step]);
      if (lane == 0) warp_cells[step][thread / 32] = cells;
    }
    i64 total, start = sum_of_earlier_warps(in_warp, total);
    if constexpr (!EVEN) start += grid_sum.before(tile, total);

#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
      i64 row = first + 128 * round;
      Pack<i64, 4> starts = {{EVEN ? row * width : start + before[round]}};
#pragma unroll
      for (int at = 1; at < 4; ++at) starts.lanes[at] = starts.lanes[at - 1] + (EVEN ? width : lengths[round][at - 1]);
      if (row + 3 <= rows) {
        starts.store(offsets + row);
      } else {
#pragma unroll
        for (int at = 0; at < 3; ++at) {
          if (row + at <= rows) offsets[row + at] = starts.lanes[at];
        }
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
