// Each block sums a share of the end cells, and a second kernel joins the shares in a fixed order, so a float sum is
// the same on every run. Both ends are read in one pass, since a row's end and the next row's start lie side by side.
#pragma once

#include "common/end_sums.h"
#include "cuda/reduce.cuh"

namespace seq {

template <class T> struct Adding {
  SEQ_FN static Total<T> join(Total<T> a, Total<T> b) { return a + b; }
};

// A block takes up to THREADS of a cell's elements, for as many end cells at once as it has threads for.
template <class T, int ELEMENTS, bool HAS_NULLS, int BATCH> struct SumEnds : EndSumArguments<T> {
  static constexpr int COLUMNS = clamp(ELEMENTS, 1, THREADS), LANES = THREADS / COLUMNS;

  i64 share_count;
  Total<T>* shares;  // for each of `sums`, one from each share

  // Adds every `step`-th end cell from `first`. They are counted through all rows, `before + after` in each.
  SEQ_FN void add_cells(i64 first, i64 step, i64 element, Total<T> (&own)[2]) const {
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
        if (counts[at] && places[at] < this->before) own[0] = own[0] + Total<T>::of(loaded[at]);
        else if (counts[at]) own[1] = own[1] + Total<T>::of(loaded[at]);
      }
    }
  }

  SEQ_FN void run() const {
    __shared__ Total<T> totals[2][THREADS];
    int lane = threadIdx.x / COLUMNS;
    i64 share = blockIdx.x % share_count, element = blockIdx.x / share_count * COLUMNS + threadIdx.x % COLUMNS;
    Total<T> own[2] = {Total<T>::zero(), Total<T>::zero()};
    // Cells with no elements still have their rows checked.
    if (lane < LANES && element < greater(ELEMENTS, 1)) add_cells(share * LANES + lane, share_count * LANES, element, own);
    for (int left = LANES; left > 1;) {
      int stay = (left + 1) / 2;
      if (lane >= stay && lane < left) totals[0][threadIdx.x] = own[0], totals[1][threadIdx.x] = own[1];
      __syncthreads();
      int other = threadIdx.x + stay * COLUMNS;
      if (lane + stay < left) own[0] = own[0] + totals[0][other], own[1] = own[1] + totals[1][other];
      left = stay;
    }
    if (lane == 0 && element < ELEMENTS) {
      shares[element * share_count + share] = own[0], shares[(ELEMENTS + element) * share_count + share] = own[1];
    }
  }
};

// A warp for each sum.
template <class T> struct JoinShares {
  i64 count;
  i64 share_count;
  const Total<T>* shares;
  Total<T>* sums;

  SEQ_FN void run() const {
    i64 sum = i64(blockIdx.x) * WARPS + threadIdx.x / 32;
    if (sum >= count) return;
    Total<T> total = Total<T>::zero();
#pragma unroll 8
    for (i64 share = threadIdx.x % 32; share < share_count; share += 32) total = total + shares[sum * share_count + share];
    total = join_warp<Adding<T>>(total);
    if (threadIdx.x % 32 == 0) sums[sum] = total;
  }
};

}  // namespace seq
