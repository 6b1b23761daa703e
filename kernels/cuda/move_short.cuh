// The cell pass for scalar cells in short rows, where a table of runs would cost more than the cells.
//
// A tile of many rows is put together in shared memory: a thread copies each short run as it traces it, and groups of
// eight take the long ones afterwards. A tile of few rows, such as one inside a giant, goes by the table.
#pragma once

#include "cuda/move.cuh"

namespace seq {

constexpr int FEW_ROWS = 32;

template <class Steps, int UNIT, int TILE_BYTES, int RUNS, int BATCH, int BLOCKS>
struct MoveShort : Move<Steps, UNIT, 1, false, TILE_BYTES, RUNS, BATCH, BLOCKS> {
  using Base = Move<Steps, UNIT, 1, false, TILE_BYTES, RUNS, BATCH, BLOCKS>;
  using typename Base::Table;
  using typename Base::Tile;
  using typename Base::Unit;
  static_assert(RUNS >= FEW_ROWS * Steps::MAX_RUNS);
  static constexpr int SHORT_RUN = 32, LONG_RUNS = TILE_BYTES / UNIT / SHORT_RUN;

  struct Staging {
    uint4 source[TILE_BYTES / 16];
    uint4 out[TILE_BYTES / 16];
    const Unit* long_sources[LONG_RUNS];
    u16 long_cells[LONG_RUNS];
    i16 long_counts[LONG_RUNS];
    i8 long_directions[LONG_RUNS];
    u32 long_runs;
  };

  // Writes every STRIDE-th of `count` cells. Four loads are in flight before the first store.
  template <int STRIDE> SEQ_FN static void copy(Unit* to, const Unit* from, i32 count, i32 direction) {
#pragma unroll 1
    for (; count > 0; count -= 4 * STRIDE, to += 4 * STRIDE, from += 4 * STRIDE * direction) {
      Unit loaded[4];
#pragma unroll
      for (int at = 0; at < 4; ++at) {
        if (at * STRIDE < count) loaded[at] = from[at * STRIDE * direction];
      }
#pragma unroll
      for (int at = 0; at < 4; ++at) {
        if (at * STRIDE < count) to[at * STRIDE] = loaded[at];
      }
    }
  }

  SEQ_FN void write_by_rows(Staging& staging, const Tile& tile) const {
    const Unit* values = reinterpret_cast<const Unit*>(this->values);
    i64 first = this->source.start(tile.begin.row), cells = this->source.end(tile.end.row) - first;
    bool is_staged = values && this->source.are_contiguous() && cells <= (TILE_BYTES - 32) / UNIT;
    const Unit* near = reinterpret_cast<const Unit*>(stage<TILE_BYTES>(staging.source, values + first, is_staged ? int(cells) * UNIT : 0));
    // The tile starts out as the chain's last fill, so runs of that cost nothing.
    const u8* background = nullptr;
#pragma unroll
    for (const Step& step : this->chain.steps) background = step.fill ? step.fill : background;
    if (background) {
      uint4 filled = __ldg(reinterpret_cast<const uint4*>(background));
      for (int at = threadIdx.x; at <= tile.end_vector(); at += THREADS) staging.out[at] = filled;
    }
    if (threadIdx.x == 0) staging.long_runs = 0;
    __syncthreads();

    Unit* staged = reinterpret_cast<Unit*>(staging.out);
    this->for_each_run(tile, [&](i32 cell, i64 from, const Run& run) {
      if (run.direction == 0 && run.fill == background) return;
      if (run.direction && is_staged && run.count <= SHORT_RUN) {
        // With a constant direction, and shared memory on both sides, a cell costs a load and a store.
        if (run.direction > 0) copy<1>(staged + cell, near + i32(from - first), run.count, 1);
        else copy<1>(staged + cell, near + i32(from - first), run.count, -1);
        return;
      }
      const Unit* source = !run.direction ? reinterpret_cast<const Unit*>(run.fill) : is_staged ? near + i32(from - first) : values + from;
      if (run.count <= SHORT_RUN) return copy<1>(staged + cell, source, run.count, run.direction);
      u32 slot = atomicAdd(&staging.long_runs, 1u);
      staging.long_sources[slot] = source, staging.long_directions[slot] = i8(run.direction);
      staging.long_cells[slot] = u16(cell), staging.long_counts[slot] = i16(run.count);
    });
    __syncthreads();
    if (staging.long_runs) {
      int lane = threadIdx.x % 8;
      for (u32 slot = threadIdx.x / 8; slot < staging.long_runs; slot += THREADS / 8) {
        i32 direction = staging.long_directions[slot];
        copy<8>(staged + staging.long_cells[slot] + lane, staging.long_sources[slot] + lane * direction, staging.long_counts[slot] - lane, direction);
      }
      __syncthreads();
    }

    uint4* vectors = reinterpret_cast<uint4*>(this->out + tile.origin());
    for (int at = threadIdx.x; at < tile.end_vector(); at += THREADS) {
      if (at >= tile.first_vector()) vectors[at] = staging.out[at];
    }
    this->write_edges(tile, [&](int unit) { return staged[unit]; });
  }

  SEQ_FN void run() const {
    union Either {
      Table table;
      Staging staging;
    };
    __shared__ Either shared;
    Tile tile{this->tiles[blockIdx.x], this->tiles[blockIdx.x + 1]};
    if (tile.begin.unit == tile.end.unit) return;
    if (tile.end.row - tile.begin.row < FEW_ROWS) this->write_by_table(shared.table, tile);
    else write_by_rows(shared.staging, tile);
  }
};

}  // namespace seq
