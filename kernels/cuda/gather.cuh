// A thread writes BATCH vectors of 16 bytes. It finds all their sources first, so that their loads are in flight together.
//
// A cell has CELL_UNITS units of UNIT bytes, to which `values` is aligned. `out` is aligned to 16.
#pragma once

#include "common/gather.h"
#include "cuda/block.cuh"

namespace seq {

template <int ENTRY_ROWS, int INDEX_KIND, bool SHARED, int UNIT, int CELL_UNITS, int BATCH> struct Gather : GatherArguments {
  using Unit = typename UnitOf<UNIT>::Type;
  static constexpr int VECTOR_UNITS = 16 / UNIT;

  SEQ_FN const Unit* unit_source(u64 unit, RowCursor& cursor) const {
    i64 from = source_of(unit / CELL_UNITS, cursor, ENTRY_ROWS, INDEX_KIND, SHARED);
    return reinterpret_cast<const Unit*>(from < 0 ? fill : values + from * (CELL_UNITS * UNIT)) + unit % CELL_UNITS;
  }

  SEQ_FN void run() const {
    i64 units = entries * CELL_UNITS, first = i64(blockIdx.x) * THREADS * BATCH;
    RowCursor cursor;
    if ((first + THREADS * BATCH) * VECTOR_UNITS > units) {
#pragma unroll 1
      for (i64 unit = first * VECTOR_UNITS + threadIdx.x; unit < units; unit += THREADS) {
        reinterpret_cast<Unit*>(out)[unit] = *unit_source(unit, cursor);
      }
      return;
    }
    const Unit* sources[BATCH][VECTOR_UNITS];
#pragma unroll
    for (int at = 0; at < BATCH * VECTOR_UNITS; ++at) {
      i64 vector = first + at / VECTOR_UNITS * THREADS + threadIdx.x;
      sources[at / VECTOR_UNITS][at % VECTOR_UNITS] = unit_source(vector * VECTOR_UNITS + at % VECTOR_UNITS, cursor);
    }
    uint4 loaded[BATCH];
#pragma unroll
    for (int at = 0; at < BATCH; ++at) loaded[at] = gather_vector<UNIT>([&](int unit) { return __ldg(sources[at][unit]); });
#pragma unroll
    for (int at = 0; at < BATCH; ++at) reinterpret_cast<uint4*>(out)[first + at * THREADS + threadIdx.x] = loaded[at];
  }
};

}  // namespace seq
