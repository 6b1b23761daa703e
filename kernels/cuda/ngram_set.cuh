// Marks the rows that contain a run of the set. A block takes NGRAM_TILE places, whatever rows they are in, and keeps
// their cells' codes in shared memory. There is at least one cell.
#pragma once

#include "common/ngram_set.h"
#include "common/row_index.h"
#include "cuda/block.cuh"

namespace seq {

template <int KIND> struct MatchRows : MatchArguments {
  i64 count;  // of the cells
  RowIndex row_index;

  SEQ_FN void run() const {
    __shared__ u64 codes[NGRAM_TILE + MAX_NGRAM];
    const i64 first = i64(blockIdx.x) * NGRAM_TILE;
    const int known = int(lesser<i64>(NGRAM_TILE + ngram - 1, count - first));
    for (int at = threadIdx.x; at < known; at += THREADS) codes[at] = cell_code(cells, KIND, first + at).low;
    __syncthreads();

    const auto has = [&](Digest digest) { return table_has(digest); };
    RowCursor cursor;
    for (int at = threadIdx.x; at < lesser(known, int(NGRAM_TILE)); at += THREADS) {
      const i64 cell = first + at, row = cursor.seek(row_index, cell);
      const int length = int(lesser(ngram, cursor.end - cell));
      u64 hash = 0, start_hash = 0;
      for (int place = 0; place < length; ++place) {
        hash += codes[at + place] * weights[place].low;
        if (place + 1 == shortest) start_hash = hash;
      }
      i64 least = ngram, most = 0;
      if (shortest && length >= shortest && short_filter.may_have(start_hash)) least = shortest, most = lesser<i64>(length, ngram - 1);
      if (length == ngram && filter.may_have(hash)) most = ngram;
      // Threads that find the same row store the same value.
      if (starts_run(cell, KIND, least, most, has)) matched[row] = 1;
    }
  }
};

}  // namespace seq
