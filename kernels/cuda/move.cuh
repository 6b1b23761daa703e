// The cell pass of a fused chain: each block writes one tile of the output with 16-byte stores.
//
// First the runs of the tile's rows go into a table. Then all threads copy, at a cost that does not depend on the chain.
#pragma once

#include "cuda/move_tile.cuh"
#include "cuda/run_table.cuh"

namespace seq {

// 16 bytes from any address, read as the aligned vectors that hold them.
SEQ_FN uint4 load_unaligned(const u8* address) {
  u32 skipped = u32(u64(address)) % 16, shift = skipped % 4 * 8;
  const uint4* vectors = reinterpret_cast<const uint4*>(address - skipped);
  uint4 low = __ldg(vectors), high = __ldg(vectors + (skipped != 0));
  u32 a = low.x, b = low.y, c = low.z, d = low.w, e = high.x, f = high.y;
  if (skipped & 8) a = c, b = d, c = e, d = f, e = high.z, f = high.w;
  if (skipped & 4) a = b, b = c, c = d, d = e, e = f;
  return {__funnelshift_r(a, b, shift), __funnelshift_r(b, c, shift), __funnelshift_r(c, d, shift),
          __funnelshift_r(d, e, shift)};
}

template <int UNIT> SEQ_FN uint4 reverse_units(uint4 vector) {
  constexpr u32 ORDER = UNIT == 1 ? 0x0123 : 0x1032;
  return {__byte_perm(vector.w, 0, ORDER), __byte_perm(vector.z, 0, ORDER), __byte_perm(vector.y, 0, ORDER),
          __byte_perm(vector.x, 0, ORDER)};
}

template <class Steps, int UNIT, int CELL_UNITS, bool MAPPED, int TILE_BYTES, int RUNS, int BATCH, int BLOCKS>
struct Move : MoveArguments<Steps, UNIT, CELL_UNITS> {
  using Base = MoveArguments<Steps, UNIT, CELL_UNITS>;
  using typename Base::Tile;
  using typename Base::Unit;
  using Table = RunTable<TILE_BYTES / UNIT / CELL_UNITS + 2, RUNS>;
  static constexpr int MIN_BLOCKS = BLOCKS, VECTOR_UNITS = Base::VECTOR_UNITS, CELL_BYTES = Base::CELL_BYTES;
  static constexpr bool SCALAR = CELL_UNITS == 1 && !MAPPED;
  // Sixteen loads for a vector would cost more than its bytes, so narrow cells are read together where they can be.
  static constexpr bool NARROW = SCALAR && UNIT < 4;

  // `unit` counts from the start of the tile's cell 0.
  SEQ_FN Unit load_unit(const Table& table, u32 unit) const {
    u32 cell = unit / CELL_UNITS, part = unit % CELL_UNITS;
    const Unit* from = reinterpret_cast<const Unit*>(Table::address(table.sources[table.run_of(cell)], cell * CELL_BYTES));
    if constexpr (!MAPPED) return __ldg(from + part);
    i32 taken = __ldg(this->map.parts + part);
    return __ldg(taken < 0 ? reinterpret_cast<const Unit*>(this->map.fill) + part : from + taken);
  }

  SEQ_FN uint4 load_vector(const Table& table, u32 unit) const {
    if constexpr (!SCALAR) return gather_vector<UNIT>([&](int at) { return load_unit(table, unit + at); });
    int run = table.run_of(unit);
    u32 starts = table.starts_from(unit);
    return gather_vector<UNIT>([&](int at) {
      if (at) run += starts >> at & 1;
      return __ldg(reinterpret_cast<const Unit*>(Table::address(table.sources[run], (unit + at) * UNIT)));
    });
  }

  SEQ_FN static bool is_one_run(const Table& table, u32 cell) { return !(table.starts_from(cell) & ((1u << VECTOR_UNITS) - 2)); }

  SEQ_FN void copy_narrow(const Table& table, uint4* vectors, int first, int end) const {
    // A vector in which runs start goes cell by cell. The thread of the first of those runs takes it.
    for (u32 run = threadIdx.x; run < table.count; run += THREADS) {
      int vector = table.first_cells[run] / VECTOR_UNITS, cell = vector * VECTOR_UNITS;
      if (vector >= first && vector < end && __ffs(table.starts_from(cell) & ~1u) - 1 == table.first_cells[run] - cell) {
        vectors[vector] = load_vector(table, cell);
      }
    }
    for (int base = threadIdx.x; base < end; base += THREADS * BATCH) {
      uint4 loaded[BATCH];
      i32 directions[BATCH];
      bool is_whole[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        int vector = base + at * THREADS;
        u32 cell = clamp(vector, first, end - 1) * VECTOR_UNITS;
        u64 from = table.sources[table.run_of(cell)];
        directions[at] = Table::direction(from);
        is_whole[at] = vector >= first && vector < end && is_one_run(table, cell);
        const u8* address = Table::address(from, cell * UNIT) - (directions[at] < 0 ? 16 - UNIT : 0);
        loaded[at] = load_unaligned(is_whole[at] ? address : reinterpret_cast<const u8*>(this->tiles));
      }
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        int vector = base + at * THREADS;
        if (is_whole[at]) vectors[vector] = directions[at] < 0 ? reverse_units<UNIT>(loaded[at]) : loaded[at];
      }
    }
  }

  SEQ_FN void copy_wide(const Table& table, uint4* vectors, int first, int end, u32 phase) const {
    for (int base = threadIdx.x; base < end; base += THREADS * BATCH) {
      uint4 loaded[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        loaded[at] = load_vector(table, phase + clamp(base + at * THREADS, first, end - 1) * VECTOR_UNITS);
      }
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        int vector = base + at * THREADS;
        if (vector >= first && vector < end) vectors[vector] = loaded[at];
      }
    }
  }

  SEQ_FN void write_by_table(Table& table, const Tile& tile) const {
    table.clear();
    __syncthreads();
    this->for_each_run(tile, [&](i32 cell, i64 from, const Run& run) {
      table.add(cell, run.direction ? this->values + from * CELL_BYTES : run.fill, run.direction, CELL_BYTES);
      // Memory would be idle while the table is sorted.
      if (SCALAR && run.direction && run.count * UNIT >= TILE_ALIGNMENT) {
        prefetch(reinterpret_cast<const Unit*>(this->values) + (run.direction > 0 ? from : from - run.count + 1), run.count);
      }
    });
    table.sort();

    u32 phase = u32(tile.origin() % CELL_UNITS);
    uint4* vectors = reinterpret_cast<uint4*>(this->out + tile.origin());
    if (tile.first_vector() < tile.end_vector()) {
      if constexpr (NARROW) copy_narrow(table, vectors, tile.first_vector(), tile.end_vector());
      else copy_wide(table, vectors, tile.first_vector(), tile.end_vector(), phase);
    }
    this->write_edges(tile, [&](int unit) { return load_unit(table, phase + unit); });
  }

  SEQ_FN void run() const {
    __shared__ Table table;
    Tile tile{this->tiles[blockIdx.x], this->tiles[blockIdx.x + 1]};
    if (tile.begin.unit != tile.end.unit) write_by_table(table, tile);
  }
};

}  // namespace seq
