// What the source that is generated for an expression builds on. A thread takes LANES neighbouring items, so that it
// reads and writes whole vectors.
#pragma once

#include "common/arithmetic.h"
#include "common/row_index.h"
#include "cuda/selection.cuh"

namespace seq {

template <class Formula, int LANES> struct Evaluate {
  i64 count;
  Formula formula;

  SEQ_FN void run() const {
    i64 first = (i64(blockIdx.x) * THREADS + threadIdx.x) * LANES;
    if (first + LANES <= count) {
      formula.template apply<LANES>(first);
    } else {
#pragma unroll 1
      for (i64 item = first; item < count; ++item) formula.template apply<1>(item);
    }
  }
};

}  // namespace seq
