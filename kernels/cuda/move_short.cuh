// The cell pass for scalar cells in short rows, where a table of runs would cost more than the cells.
//
// A tile of many rows is put together in shared memory: a thread copies each short run as it comes to it, and groups of
// eight take the long ones afterwards. A tile of few rows, such as one inside a giant, goes by the table.
#pragma once

#include "cuda/known_rows.cuh"
#include "cuda/move.cuh"
#include "cuda/pieces.cuh"

namespace seq {

template <class Source, class Target, class Steps, int UNIT, int TILE_BYTES, int RUNS, int BATCH, int BLOCKS>
struct MoveShort : Move<Steps, UNIT, 1, false, TILE_BYTES, RUNS, BATCH, BLOCKS> {
  using Base = Move<Steps, UNIT, 1, false, TILE_BYTES, RUNS, BATCH, BLOCKS>;
  using typename Base::Table;
  using typename Base::Tile;
  using typename Base::Unit;
  static_assert(RUNS >= FEW_ROWS * Steps::MAX_RUNS && TILE_BYTES <= 1 << 14);
  static constexpr int SHORT_RUN = 32, LONG_RUNS = TILE_BYTES / UNIT / SHORT_RUN;
  // Chains that cut their rows read more than they write.
  static constexpr int SOURCE_BYTES = TILE_BYTES / 4 * 5;

  struct Staging {
    uint4 source[SOURCE_BYTES / 16];
    uint4 out[TILE_BYTES / 16];
    const Unit* long_sources[LONG_RUNS];
    u16 long_cells[LONG_RUNS];
    u16 long_counts[LONG_RUNS];  // with the direction in the two low bits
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

  // For a run that is long, or not in shared memory. A chain has many pieces, which all share this code.
  __device__ __noinline__ static void copy_or_put_off(Staging& staging, i32 cell, const Unit* source, i32 count, i32 direction) {
    if (count <= SHORT_RUN) return copy<1>(reinterpret_cast<Unit*>(staging.out) + cell, source, count, direction);
    u32 slot = atomicAdd(&staging.long_runs, 1u);
    staging.long_sources[slot] = source, staging.long_cells[slot] = u16(cell);
    staging.long_counts[slot] = u16(count << 2 | (direction + 1));
  }

  SEQ_FN static void copy_long_runs(Staging& staging, const Unit* near, bool is_staged) {
    int lane = threadIdx.x % 8;
    for (u32 slot = threadIdx.x / 8; slot < staging.long_runs; slot += THREADS / 8) {
      i32 direction = staging.long_counts[slot] % 4 - 1, count = staging.long_counts[slot] / 4 - lane;
      Unit* to = reinterpret_cast<Unit*>(staging.out) + staging.long_cells[slot] + lane;
      const Unit* from = staging.long_sources[slot];
      if (is_staged && direction > 0) copy<8>(to, near + i32(u32(u64(from)) - u32(u64(near))) / UNIT + lane, count, 1);
      else copy<8>(to, from + lane * direction, count, direction);
    }
  }

  SEQ_FN void write_by_rows(Staging& staging, const Tile& tile) const {
    const auto source = bit_cast<Source>(this->source);
    const auto target = bit_cast<Target>(this->target);
    int rows = int(tile.end.row - tile.begin.row) + 1;
    if (threadIdx.x == 0) source.prefetch(tile.begin.row, rows);
    if (threadIdx.x == 32) target.prefetch(tile.begin.row, rows);
    const Unit* values = reinterpret_cast<const Unit*>(this->values);
    i64 first = source.start(tile.begin.row), cells = Source::CONTIGUOUS ? source.start(tile.begin.row, rows) - first : 0;
    bool is_staged = Source::CONTIGUOUS && values && cells <= (SOURCE_BYTES - 32) / UNIT;
    const Unit* near = reinterpret_cast<const Unit*>(stage(staging.source, values + first, is_staged ? int(cells) * UNIT : 0));
    // The tile starts out as the chain's last fill, so runs of that cost nothing.
    const u8* background = nullptr;
#pragma unroll
    for (const Step& step : this->chain.steps) background = step.fill ? step.fill : background;
    if (background) {
      uint4 filled = __ldg(reinterpret_cast<const uint4*>(background));
#pragma unroll 1
      for (int at = threadIdx.x; at <= tile.end_vector(); at += THREADS) staging.out[at] = filled;
    }
    if (threadIdx.x == 0) staging.long_runs = 0;
    await_staged();

    Unit* staged = reinterpret_cast<Unit*>(staging.out);
    i32 origin = i32(tile.origin()), longest_near = is_staged ? SHORT_RUN : 0;
    for (int at = threadIdx.x; at < rows; at += THREADS) {
      i64 row = tile.begin.row + at, from = source.start(tile.begin.row, at), n = source.length(tile.begin.row, at);
      // Within a row's length of the tile, the low halves of the offsets tell the distances.
      i32 to = i32(u32(target.start(tile.begin.row, at)) - u32(origin)), length = i32(target.length(tile.begin.row, at));
      Layout layouts[Steps::STEPS];
      if (!this->chain.all_layouts(row, n, layouts)) continue;
      u32 low = u32(tile.low()) - u32(to), high = u32(tile.high()) - u32(to);
      Window window{to < tile.low() ? i32(low) : 0, i32(lesser<u32>(high, length))};
      for_each_piece(this->chain, layouts, i32(n), window, [&](i32 position, const Run& run) {
        Unit* cell = staged + (to + position);
        if (run.direction) {
          if (run.count <= longest_near) copy<1>(cell, near + i32(from - first) + run.position, run.count, run.direction);
          else copy_or_put_off(staging, to + position, (is_staged ? near - first : values) + from + run.position, run.count, run.direction);
        } else if (run.fill != background && run.count) {
          const Unit* fill = reinterpret_cast<const Unit*>(run.fill);
          if (run.count == 1) *cell = __ldg(fill);
          else copy_or_put_off(staging, to + position, fill, run.count, 0);
        }
      });
    }
    __syncthreads();
    if (staging.long_runs) {
      copy_long_runs(staging, near, is_staged);
      __syncthreads();
    }

    uint4* vectors = reinterpret_cast<uint4*>(this->out + tile.origin());
#pragma unroll 1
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
