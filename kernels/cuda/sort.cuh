// A merge sort of all rows at once, in tiles of equal size, so that the rows' lengths do not matter to the balance.
//
// A block sorts a tile in shared memory, by row and then by key. A tile begins with a row if one begins close enough;
// if not, it cuts the row. The parts of the rows that are cut are then merged, twice as many in each pass.
#pragma once

#include "common/sort.h"
#include "cuda/block.cuh"

namespace seq {

// Where a tile would begin, and the row that lies there.
struct alignas(16) Boundary {
  i64 row;
  u32 start, end;
};

// EACH is the items of a thread. It is odd, so that neighbouring threads' items lie in different banks.
template <int EACH> struct Tiling {
  static constexpr u32 CELLS = EACH * THREADS, SLACK = SORT_SLACK, STRIDE = CELLS - SLACK;

  SEQ_FN static bool is_cut(u32 tile, Boundary it) { return tile * STRIDE < it.end && tile * STRIDE > it.start + SLACK; }
  SEQ_FN static u32 first_cell(u32 tile, Boundary it) { return is_cut(tile, it) ? tile * STRIDE : it.start; }
  // Of a row that is cut.
  SEQ_FN static u32 first_tile(Boundary it) { return (it.start + SLACK) / STRIDE; }
  SEQ_FN static u32 parts(Boundary it) { return (it.end - 1) / STRIDE - first_tile(it) + 1; }
};

// Called once for each tile, and once for the end of the last.
template <int EACH> struct FindBoundary {
  using Tiles = Tiling<EACH>;

  i64 rows;
  const i64* offsets;
  Boundary* boundaries;
  u64* most_parts;  // of a row that is cut; zeroed

  SEQ_FN void operator()(i64 tile) const {
    i64 row = last_where<i64>(0, rows, [&](i64 row) { return offsets[row] <= tile * Tiles::STRIDE; });
    Boundary found = boundaries[tile] = {row, u32(offsets[row]), u32(offsets[lesser(row + 1, rows)])};
    if (Tiles::is_cut(tile, found) && Tiles::parts(found) > *(volatile u64*)most_parts) atomicMax(most_parts, u64(Tiles::parts(found)));
  }
};

// Inside a tile, an item has its row above its key, and its position in the tile in place of its cell's number.
constexpr int POSITION_BITS = 12;
constexpr u32 POSITION_MASK = (1 << POSITION_BITS) - 1;

SEQ_FN u32 in_tile(u32 tail, u32 position) { return tail >> 31 << POSITION_BITS | position; }
SEQ_FN NarrowItem in_tile(NarrowItem it, u32 position) { return {it.key() << 16 | in_tile(it.tail(), position)}; }
SEQ_FN WideItem in_tile(WideItem it, u32 position) { return {it.key() >> 16, it.key() << 48 | in_tile(it.tail(), position)}; }
SEQ_FN u64& top_of(NarrowItem& it) { return it.bits; }
SEQ_FN u64& top_of(WideItem& it) { return it.high; }
template <class Item> SEQ_FN u32 row_of(Item it) { return top_of(it) >> 48; }

// Batcher's odd-even merges, unrolled so that the items stay in registers.
template <class Item, int COUNT> SEQ_FN void sort_in_registers(Item (&items)[COUNT]) {
#pragma unroll
  for (int level = 0; level < 4; ++level) {
#pragma unroll
    for (int round = 0; round < 4; ++round) {
#pragma unroll
      for (int at = 0; at < COUNT; ++at) {
        int run = 1 << level, gap = run >> round, other = at + gap;
        if (gap == 0 || other >= COUNT || at / (2 * run) != other / (2 * run) || (at / gap % 2 == 0) != (round == 0)) continue;
        Item low = items[at], high = items[other];
        bool swaps = high < low;
        items[at] = swaps ? high : low, items[other] = swaps ? low : high;
      }
    }
  }
  static_assert(COUNT <= 16);
}

// Two sorted runs that lie side by side: [first, middle) and [middle, end).
struct RunPair {
  u32 first, middle, end;

  // Where the left run stands once the merged run has reached `place`.
  template <class Item> SEQ_FN u32 left_at(const Item* items, u32 place) const {
    u32 low = place > end - middle + first ? place - (end - middle) : first, sum = place + middle;
    return last_where<u32>(low, lesser(place, middle), [&](u32 left) { return items[left - 1] < items[sum - left]; });
  }

  // The merged run's items from `place`. Those past its end mean nothing.
  template <class Item, int COUNT> SEQ_FN void merge(const Item* items, u32 place, Item (&out)[COUNT]) const {
    const Item last = Item::of(~0ULL, ~0u);
    u32 left = left_at(items, place), right = place + middle - left;
    Item from_left = left < middle ? items[left] : last, from_right = right < end ? items[right] : last;
#pragma unroll
    for (int at = 0; at < COUNT; ++at) {
      if (from_right < from_left) out[at] = from_right, from_right = ++right < end ? items[right] : last;
      else out[at] = from_left, from_left = ++left < middle ? items[left] : last;
    }
  }
};

// A row that lies in one tile gets its `order`. The parts of the others go to `items`.
template <class Bits, int EACH, int BLOCKS> struct SortTiles {
  using Item = typename SortKeys<Bits>::Item;
  using Tiles = Tiling<EACH>;
  static constexpr int MIN_BLOCKS = BLOCKS;
  static_assert(Tiles::CELLS <= POSITION_MASK);

  const i64* offsets;
  const Boundary* boundaries;
  SortKeys<Bits> keys;
  Item* items;
  u32* order;

  SEQ_FN void run() const {
    __shared__ Item tile[Tiles::CELLS];
    __shared__ u32 row_starts[Tiles::CELLS / 32 + 1];
    Boundary here = boundaries[blockIdx.x], next = boundaries[blockIdx.x + 1];
    u32 first = Tiles::first_cell(blockIdx.x, here), count = Tiles::first_cell(blockIdx.x + 1, next) - first;
    if (threadIdx.x <= Tiles::CELLS / 32) row_starts[threadIdx.x] = 0;
    __syncthreads();
    Item own[EACH];
#pragma unroll
    for (int at = 0; at < EACH; ++at) own[at] = keys(first + lesser<u32>(at * THREADS + threadIdx.x, count - 1));
#pragma unroll
    for (int at = 0; at < EACH; ++at) tile[at * THREADS + threadIdx.x] = in_tile(own[at], at * THREADS + threadIdx.x);
    // The room after the tile's cells counts as one more row.
    for (i64 row = here.row + 1 + threadIdx.x; row <= next.row + 1; row += THREADS) {
      u32 position = row > next.row ? count : u32(offsets[row]) - first;
      atomicOr(row_starts + position / 32, 1u << position % 32);
    }
    __syncthreads();

    u32 place = threadIdx.x * EACH, rows;
    u32 starts = __funnelshift_r(row_starts[place / 32], row_starts[place / 32 + 1], place) & ((1 << EACH) - 1);
    u32 row = block_exclusive_sum<u32>(__popc(starts), rows);
#pragma unroll
    for (int at = 0; at < EACH; ++at) own[at] = tile[place + at], top_of(own[at]) |= u64(row += starts >> at & 1) << 48;
    sort_in_registers(own);
    merge_runs(tile, own, count);

    u32 whole_from = Tiles::is_cut(blockIdx.x, here) ? here.end : 0;
    u32 whole_to = Tiles::is_cut(blockIdx.x + 1, next) ? next.start : ~0u;
#pragma unroll 5
    for (u32 at = threadIdx.x; at < count; at += THREADS) {
      u32 cell = first + at, source = first + (tile[at].tail() & POSITION_MASK);
      if (cell >= whole_from && cell < whole_to) order[cell] = source;
      else items[cell] = keys(source);
    }
  }

  // Only the row that lies across the middle of two runs has to be merged, so with short rows most threads rest.
  SEQ_FN static void merge_runs(Item* tile, Item (&own)[EACH], u32 count) {
    u32 place = threadIdx.x * EACH, first_row = row_of(own[0]), last_row = row_of(own[EACH - 1]);
    bool has_changed = true;
#pragma unroll 1
    for (u32 threads = 2;; threads *= 2) {
      if (has_changed) {
#pragma unroll
        for (int at = 0; at < EACH; ++at) tile[place + at] = own[at];
      }
      if (threads <= 32) __syncwarp();
      else __syncthreads();
      if (threads > THREADS) return;
      u32 first = (threadIdx.x & -threads) * EACH;
      RunPair runs{first, first + threads / 2 * EACH, first + threads * EACH};
      u32 row = row_of(tile[runs.middle]);
      has_changed = runs.middle < count && row_of(tile[runs.middle - 1]) == row && first_row <= row && row <= last_row;
      if (has_changed) runs.merge(tile, place, own);
      if (threads <= 32) __syncwarp();
      else __syncthreads();
    }
  }
};

// One pass over the rows that are cut, which merges runs of `width` parts. A row's last pass gives its `order`.
template <class Item, int EACH> struct MergePass {
  using Tiles = Tiling<EACH>;

  const Boundary* boundaries;
  i64 width;
  const Item* items;
  u32* lefts;  // for each cut, where the left run stands there

  SEQ_FN bool merges_at(u32 tile, Boundary row) const { return Tiles::is_cut(tile, row) && Tiles::parts(row) > width; }

  // The pair that the row's part in this tile belongs to.
  SEQ_FN RunPair runs_of(u32 tile, Boundary row) const {
    u32 first_tile = Tiles::first_tile(row), pair = first_tile + ((tile - first_tile) & -u32(2 * width));
    auto cell = [&](u64 tile) { return tile == first_tile ? row.start : u32(lesser<u64>(tile * Tiles::STRIDE, row.end)); };
    return {cell(pair), cell(pair + width), cell(pair + 2 * width)};
  }
};

// Called once for each tile. So that no block waits for these searches, they are all made first.
template <class Item, int EACH> struct FindLeft : MergePass<Item, EACH> {
  SEQ_FN void operator()(i64 tile) const {
    Boundary row = this->boundaries[tile];
    if (this->merges_at(tile, row)) this->lefts[tile] = this->runs_of(tile, row).left_at(this->items, tile * Tiling<EACH>::STRIDE);
  }
};

// A block for each tile, which has up to two parts: of a row that began earlier, and of one that goes on.
template <class Item, int EACH, int BLOCKS> struct MergeParts : MergePass<Item, EACH> {
  using Tiles = Tiling<EACH>;
  static constexpr int MIN_BLOCKS = BLOCKS;

  Item* out;
  u32* order;

  SEQ_FN void run() const {
    Boundary here = this->boundaries[blockIdx.x], next = this->boundaries[blockIdx.x + 1];
    bool has_head = this->merges_at(blockIdx.x, here);
    bool has_tail = this->merges_at(blockIdx.x + 1, next) && Tiles::first_tile(next) == blockIdx.x;
#pragma unroll 1
    for (int part = !has_head; part <= int(has_tail); ++part) {
      merge(part ? next : here, part ? next.start : blockIdx.x * Tiles::STRIDE);
    }
  }

  SEQ_FN void merge(Boundary row, u32 first) const {
    __shared__ Item tile[Tiles::CELLS];
    RunPair runs = this->runs_of(blockIdx.x, row);
    u32 end = lesser((blockIdx.x + 1) * Tiles::STRIDE, row.end), count = end - first;
    u32 left = first == runs.first ? first : this->lefts[blockIdx.x], right = first + runs.middle - left;
    u32 from_left = (end == runs.end ? runs.middle : this->lefts[blockIdx.x + 1]) - left, place = threadIdx.x * EACH;
    Item own[EACH];
#pragma unroll
    for (int each = 0; each < EACH; ++each) {
      u32 at = each * THREADS + threadIdx.x;
      if (at < count) own[each] = this->items[at < from_left ? left + at : right + at - from_left];
    }
    __syncthreads();
#pragma unroll
    for (int each = 0; each < EACH; ++each) {
      if (each * THREADS + threadIdx.x < count) tile[each * THREADS + threadIdx.x] = own[each];
    }
    __syncthreads();
    if (place < count) RunPair{0, from_left, count}.merge(tile, place, own);
    __syncthreads();
    if (place < count) {
#pragma unroll
      for (int at = 0; at < EACH; ++at) tile[place + at] = own[at];
    }
    __syncthreads();
    bool is_last = Tiles::parts(row) <= 2 * this->width;
#pragma unroll 5
    for (u32 at = threadIdx.x; at < count; at += THREADS) {
      if (is_last) order[first + at] = tile[at].tail() & ~NULL_TAIL;
      else out[first + at] = tile[at];
    }
  }
};

// A thread moves BATCH units. It finds all their sources first, so that their loads are in flight together.
template <int UNIT, int CELL_UNITS, int BATCH> struct Permute {
  using Unit = typename UnitOf<UNIT>::Type;

  u64 units;
  const u32* order;
  const Unit* source;
  Unit* out;

  SEQ_FN void run() const {
    u64 first = u64(blockIdx.x) * THREADS * BATCH + threadIdx.x;
    Unit loaded[BATCH];
#pragma unroll
    for (int at = 0; at < BATCH; ++at) {
      u64 unit = lesser(first + at * THREADS, units - 1);
      loaded[at] = __ldg(source + u64(__ldg(order + unit / CELL_UNITS)) * CELL_UNITS + unit % CELL_UNITS);
    }
#pragma unroll
    for (int at = 0; at < BATCH; ++at) {
      if (first + at * THREADS < units) out[first + at * THREADS] = loaded[at];
    }
  }
};

}  // namespace seq
