// Each block sums a share of the end cells, and adds that to the exact sums.
// Both ends are read in one pass, since a row's end and the next row's start lie side by side.
#pragma once

#include "common/end_sums.h"
#include "cuda/block.cuh"

namespace seq {

// A block takes COLUMNS of a cell's elements, for as many end cells at once as it has threads for.
template <class T, int ELEMENTS, bool HAS_NULLS, int COLUMNS, int BATCH> struct SumEnds : EndSumArguments<T> {
  static constexpr int LANES = THREADS / COLUMNS, ACROSS = (greater(ELEMENTS, 1) + COLUMNS - 1) / COLUMNS;

  i64 share_count;

  // Adds every `step`-th end cell from `first`. They are counted through all rows, `before + after` in each.
  SEQ_FN void add_cells(i64 first, i64 step, i64 element, RunningSum<T> (&own)[2], ExactSum<T>* sums) const {
    i64 width = this->before + this->after, row = first / width, place = first % width;
    i64 row_step = step / width, place_step = step % width;
    while (row < this->rows) {
      i64 rows[BATCH], places[BATCH], starts[BATCH], ends[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        rows[at] = row, places[at] = place;
        const i64* offsets = this->offsets + lesser(row, this->rows - 1);
        starts[at] = __ldg(offsets), ends[at] = __ldg(offsets + 1);
        row += row_step, place += place_step;
        if (place >= width) ++row, place -= width;
      }
      T loaded[BATCH];
      bool counts[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        i64 index = ((places[at] < this->before ? starts[at] : ends[at] - width) + places[at]) * ELEMENTS + element;
        counts[at] = ELEMENTS && rows[at] < this->rows && ends[at] - starts[at] >= width && !(HAS_NULLS && this->nulls[index]);
        loaded[at] = counts[at] ? this->values[index] : T{};
      }
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        if (!counts[at] && rows[at] < this->rows) this->accepts(rows[at], ends[at] - starts[at]);
        if (counts[at] && places[at] < this->before) own[0].add(loaded[at], sums);
        else if (counts[at]) own[1].add(loaded[at], sums + ELEMENTS);
      }
    }
  }

  // Adds up the block's lanes in the first.
  SEQ_FN static void add_lanes(RunningSum<T> (&own)[2], ExactSum<T>* sums) {
    __shared__ RunningSum<T> totals[2][THREADS];
    int lane = threadIdx.x / COLUMNS;
    for (int left = LANES; left > 1;) {
      int stay = (left + 1) / 2;
      if (lane >= stay && lane < left) totals[0][threadIdx.x] = own[0], totals[1][threadIdx.x] = own[1];
      __syncthreads();
      int other = threadIdx.x + stay * COLUMNS;
      if (lane + stay < left) own[0].join(totals[0][other], sums), own[1].join(totals[1][other], sums + ELEMENTS);
      left = stay;
    }
  }

  SEQ_FN void run() const {
    int lane = threadIdx.x / COLUMNS;
    i64 share = blockIdx.x / ACROSS, element = i64(blockIdx.x % ACROSS) * COLUMNS + threadIdx.x % COLUMNS;
    RunningSum<T> own[2] = {};
    ExactSum<T>* sums = this->sums + element;
    // Cells with no elements still have their rows checked.
    if (lane < LANES && element < greater(ELEMENTS, 1)) add_cells(share * LANES + lane, share_count * LANES, element, own, sums);
    add_lanes(own, sums);
    if (lane == 0 && element < ELEMENTS) own[0].hand_over(sums), own[1].hand_over(sums + ELEMENTS);
  }
};

}  // namespace seq
