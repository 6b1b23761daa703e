// The cell pass for scalar cells in short rows of one width, which are whole 16-byte vectors.
//
// Each vector's row is known without a search, so a thread puts EACH vectors together in its registers. A block takes
// as many whole rows as that allows. `values` is aligned to UNIT, and may be null where no cell comes from it.
#pragma once

#include "cuda/block.cuh"
#include "cuda/known_rows.cuh"
#include "cuda/pieces.cuh"

namespace seq {

template <class Source, class Steps, int UNIT, int EACH, int BLOCKS> struct MoveEven {
  using Unit = typename UnitOf<UNIT>::Type;
  static constexpr int MIN_BLOCKS = BLOCKS, LANES = 16 / UNIT;
  static_assert(EACH * THREADS <= 1 << 10);

  Source source;
  const Unit* values;
  uint4* out;
  i64 rows;
  i64 row_vectors;
  i64 block_rows;
  i64 reciprocal;  // 2^20 / row_vectors, rounded up, which divides exactly below 2^10
  Steps chain;

  // A refused row is never used, and gets zeros.
  SEQ_FN uint4 vector_of(i64 row, i64 from, i64 n, i32 first) const {
    Unit cells[LANES] = {};
    Layout layouts[Steps::STEPS];
    bool is_sound = chain.all_layouts(row, n, layouts);
    for_each_piece(chain, layouts, i32(n), {first, first + is_sound * LANES}, [&](i32 position, const Run& run) {
      i32 skipped = position - first;
      u32 covered = ((1u << run.count) - 1) << skipped;
      Unit fill = run.direction ? Unit{} : __ldg(reinterpret_cast<const Unit*>(run.fill));
      const Unit* own = values + from + run.position - skipped * run.direction;
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
        if (covered >> lane & 1) cells[lane] = run.direction ? __ldg(own + lane * run.direction) : fill;
      }
    });
    return gather_vector<UNIT>([&](int lane) { return cells[lane]; });
  }

  SEQ_FN void run() const {
    i64 first_row = blockIdx.x * block_rows, starts[EACH], lengths[EACH];
    int own_rows = int(lesser(block_rows, rows - first_row)), vectors = own_rows * int(row_vectors);
    auto vector_at = [&](int at) { return lesser<int>(at * THREADS + threadIdx.x, vectors - 1); };
    auto row_at = [&](int at) { return vector_at(at) * int(reciprocal) >> 20; };
#pragma unroll
    for (int at = 0; at < EACH; ++at) starts[at] = source.start(first_row, row_at(at)), lengths[at] = source.length(first_row, row_at(at));
    uint4 made[EACH];
#pragma unroll
    for (int at = 0; at < EACH; ++at) {
      made[at] = vector_of(first_row + row_at(at), starts[at], lengths[at], (vector_at(at) - row_at(at) * int(row_vectors)) * LANES);
    }
#pragma unroll
    for (int at = 0; at < EACH; ++at) {
      if (at * THREADS + threadIdx.x < vectors) out[first_row * row_vectors + at * THREADS + threadIdx.x] = made[at];
    }
  }
};

}  // namespace seq
