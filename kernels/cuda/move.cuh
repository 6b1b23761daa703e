// The cell pass of a fused chain: each block writes one tile of the output with 16-byte stores.
//
// First a thread for each row traces the chain, once for each run, into a table in shared memory. Then all threads
// copy, and find a cell's run by counting bits, so the copy costs the same whatever the chain.
//
// Data moves in units of UNIT bytes, to which `values` and the fills are aligned. `out` is aligned to 16 and overlaps
// nothing. A cell has CELL_UNITS units.
#pragma once

#include "cuda/chain.cuh"
#include "cuda/tiles.cuh"

namespace seq {

// The runs of one tile, by the tile's own cell numbers, which are below CELLS.
template <int CELLS, int RUNS> struct RunTable {
  static constexpr int WORDS_EACH = (CELLS / 32 + THREADS) / THREADS;
  static constexpr int WORDS = CELLS / 32 + 1;

  // Cell c of a run is at address + direction * c * its size. The direction is in the two top bits.
  u64 sources[RUNS];
  u16 first_cells[RUNS];
  u32 starts_run[WORDS + 1];  // a bit for each cell
  u16 runs_before[WORDS];
  u32 count;

  SEQ_FN void clear() {
    for (int word = threadIdx.x; word <= WORDS; word += THREADS) starts_run[word] = 0;
    if (threadIdx.x == 0) count = 0;
  }

  SEQ_FN void add(i32 first_cell, const u8* first_source, i32 direction, i64 cell_bytes) {
    u32 slot = atomicAdd(&count, 1u);
    sources[slot] = (u64(first_source) - direction * first_cell * cell_bytes) | u64(direction) << 62;
    first_cells[slot] = u16(first_cell);
    atomicOr(&starts_run[first_cell / 32], 1u << first_cell % 32);
  }

  // Puts the runs in order, between barriers of its own.
  SEQ_FN void sort() {
    __syncthreads();
    int first = threadIdx.x * WORDS_EACH, runs = 0, total;
#pragma unroll
    for (int word = first; word < first + WORDS_EACH; ++word) runs += word < WORDS ? __popc(starts_run[word]) : 0;
    u64 held[RUNS / THREADS];
#pragma unroll
    for (int at = 0; at < RUNS / THREADS; ++at) {
      if (at * THREADS + threadIdx.x < count) held[at] = sources[at * THREADS + threadIdx.x];
    }
    runs = block_exclusive_sum(runs, total);
#pragma unroll
    for (int word = first; word < first + WORDS_EACH; ++word) {
      if (word < WORDS) runs_before[word] = u16(runs), runs += __popc(starts_run[word]);
    }
    __syncthreads();
#pragma unroll
    for (int at = 0; at < RUNS / THREADS; ++at) {
      if (at * THREADS + threadIdx.x < total) sources[run_of(first_cells[at * THREADS + threadIdx.x])] = held[at];
    }
    __syncthreads();
  }

  SEQ_FN int run_of(u32 cell) const { return runs_before[cell / 32] + __popc(starts_run[cell / 32] << (31 - cell % 32)) - 1; }
  // Bit i says whether a run starts at cell + i, for as long as that stays within the word.
  SEQ_FN u32 starts_from(u32 cell) const { return starts_run[cell / 32] >> cell % 32; }

  SEQ_FN static i32 direction(u64 source) { return i32(source >> 32) >> 30; }
  SEQ_FN static const u8* address(u64 source, i32 cell_offset_bytes) {
    return reinterpret_cast<const u8*>(i64(source & ~(3ULL << 62)) + i64(direction(source)) * cell_offset_bytes);
  }
};

// 16 bytes from any address, read as the aligned words that hold them.
SEQ_FN uint4 load_unaligned(const u8* address) {
  const u32* words = reinterpret_cast<const u32*>(u64(address) & ~3ULL);
  u32 shift = u32(u64(address)) % 4 * 8;
  u32 a = __ldg(words), b = __ldg(words + 1), c = __ldg(words + 2), d = __ldg(words + 3), e = __ldg(words + (shift ? 4 : 3));
  return {__funnelshift_r(a, b, shift), __funnelshift_r(b, c, shift), __funnelshift_r(c, d, shift),
          __funnelshift_r(d, e, shift)};
}

template <int UNIT> SEQ_FN uint4 reverse_units(uint4 vector) {
  constexpr u32 ORDER = UNIT == 1 ? 0x0123 : 0x1032;
  return {__byte_perm(vector.w, 0, ORDER), __byte_perm(vector.z, 0, ORDER), __byte_perm(vector.y, 0, ORDER),
          __byte_perm(vector.x, 0, ORDER)};
}

template <class Steps, int UNIT, int CELL_UNITS, bool MAPPED, int TILE_BYTES, int RUNS, int BATCH, int BLOCKS>
struct Move {
  static constexpr int MIN_BLOCKS = BLOCKS;
  using Unit = typename UnitOf<UNIT>::Type;
  static constexpr int VECTOR_UNITS = 16 / UNIT;
  static constexpr int CELL_BYTES = CELL_UNITS * UNIT;
  static constexpr bool SCALAR = CELL_UNITS == 1 && !MAPPED;
  // Sixteen loads for a vector would cost more than its bytes, so narrow cells are read by the word where they can be.
  static constexpr bool NARROW = SCALAR && UNIT < 4;
  using Table = RunTable<TILE_BYTES / UNIT / CELL_UNITS + 2, RUNS>;

  Rows source;
  Rows target;
  const u8* values;
  Unit* out;
  CellMap map;
  const TileStart* tiles;
  Steps chain;

  // Adds the runs of output cells [low, high) that lie in one row.
  SEQ_FN void trace_row(Table& table, i64 row, i64 low, i64 high, i64 origin_cell) const {
    i64 to = target.start(row), to_end = target.end(row), from = source.start(row), from_end = source.end(row);
    if (greater(low, to) >= lesser(high, to_end)) return;
    i32 position = i32(greater(low, to) - to), end = i32(lesser(high, to_end) - to);
    Layout layouts[Steps::STEPS];
    chain.lay_out(row, i32(from_end - from), [&](int step, Layout layout) { return layouts[step] = layout, true; });
    do {
      Run run{position, end - position, 1, nullptr};
#pragma unroll
      for (int step = Steps::STEPS - 1; step >= 0; --step) {
        if (run.direction) trace(layouts[step], chain.steps[step].fill, run);
      }
      const u8* first = run.direction ? values + (from + run.position) * CELL_BYTES : run.fill;
      table.add(i32(to - origin_cell + position), first, run.direction, CELL_BYTES);
      position += run.count;
    } while (position < end);
  }

  // `unit` counts from the start of the tile's cell 0.
  SEQ_FN Unit load_unit(const Table& table, u32 unit) const {
    u32 cell = unit / CELL_UNITS, part = unit % CELL_UNITS;
    const Unit* from = reinterpret_cast<const Unit*>(Table::address(table.sources[table.run_of(cell)], cell * CELL_BYTES));
    if constexpr (!MAPPED) return __ldg(from + part);
    i32 taken = __ldg(map.parts + part);
    return __ldg(taken < 0 ? reinterpret_cast<const Unit*>(map.fill) + part : from + taken);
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

  // Writes vectors [first, end) that lie within one run, and lists the others so that whole warps can take them later.
  SEQ_FN void copy_narrow(const Table& table, uint4* vectors, int first, int end, u16* mixed, u32* mixed_count) const {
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
        loaded[at] = load_unaligned(is_whole[at] ? address : reinterpret_cast<const u8*>(tiles));
      }
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        int vector = base + at * THREADS;
        if (is_whole[at]) vectors[vector] = directions[at] < 0 ? reverse_units<UNIT>(loaded[at]) : loaded[at];
        else if (vector >= first && vector < end) mixed[atomicAdd(mixed_count, 1u)] = u16(vector);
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

  SEQ_FN void run() const {
    __shared__ Table table;
    __shared__ u32 mixed_count;
    TileStart begin = tiles[blockIdx.x], end = tiles[blockIdx.x + 1];
    table.clear();
    if (threadIdx.x == 0) mixed_count = 0;
    if (begin.unit == end.unit) return;
    __syncthreads();

    i64 origin = begin.unit & -i64(TILE_ALIGNMENT / UNIT), origin_cell = origin / CELL_UNITS;
    u32 phase = u32(origin - origin_cell * CELL_UNITS);
    for (i64 row = begin.row + threadIdx.x; row <= end.row; row += THREADS) {
      trace_row(table, row, begin.unit / CELL_UNITS, (end.unit + CELL_UNITS - 1) / CELL_UNITS, origin_cell);
    }
    table.sort();

    int low = int(begin.unit - origin), high = int(end.unit - origin);
    int first_vector = (low + VECTOR_UNITS - 1) / VECTOR_UNITS, end_vector = high / VECTOR_UNITS;
    uint4* vectors = reinterpret_cast<uint4*>(out + origin);
    if (first_vector < end_vector) {
      if constexpr (NARROW) {
        // The table is sorted, so its first cells are no longer needed.
        static_assert(RUNS >= TILE_BYTES / 16);
        u16* mixed = table.first_cells;
        copy_narrow(table, vectors, first_vector, end_vector, mixed, &mixed_count);
        __syncthreads();
        for (u32 at = threadIdx.x; at < mixed_count; at += THREADS) {
          vectors[mixed[at]] = load_vector(table, mixed[at] * VECTOR_UNITS);
        }
      } else {
        copy_wide(table, vectors, first_vector, end_vector, phase);
      }
    }

    // The parts of a vector at either end, which the tile shares with its neighbours.
    int head_end = lesser(first_vector * VECTOR_UNITS, high), lane = threadIdx.x % 16;
    int unit = threadIdx.x < 16 ? low + lane : greater(end_vector * VECTOR_UNITS, head_end) + lane;
    if (threadIdx.x < 32 && unit < (threadIdx.x < 16 ? head_end : high)) out[origin + unit] = load_unit(table, phase + unit);
  }
};

}  // namespace seq
