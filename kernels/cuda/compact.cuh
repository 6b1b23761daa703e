// Copies the cells of a selection that exists together. A cell has CELL_UNITS units of UNIT bytes.
//
// A warp lists the kept cells of WORDS words in shared memory, and then goes through the output, so no lane idles on a
// cell that is left out. PARTS warps share the work where cells are large.
#pragma once

#include "common/selection.h"
#include "cuda/block.cuh"

namespace seq {

template <int UNIT, int CELL_UNITS, int WORDS, int PARTS> struct Compact {
  using Unit = typename UnitOf<UNIT>::Type;
  static constexpr int BATCH = UNIT == 16 ? 4 : 8;

  i64 cells;
  Selection selection;
  Compaction compaction;

  SEQ_FN void run() const {
    __shared__ u16 lists[WARPS][32 * WORDS];
    u16* list = lists[threadIdx.x / 32];
    int lane = threadIdx.x % 32;
    i64 warp = i64(blockIdx.x) * WARPS + threadIdx.x / 32, first = warp / PARTS * (32 * WORDS);
    if (first >= cells) return;
    u32 bits = lane < WORDS && first + 32 * lane < cells ? u32(selection.words[first / 32 + lane]) : 0;
    Unit* out = reinterpret_cast<Unit*>(compaction.out) + selection.rank(first) * CELL_UNITS;
    int through_own = warp_inclusive_sum(__popc(bits));
    for (int at = through_own - __popc(bits); bits; bits &= bits - 1) list[at++] = u16(32 * lane + __ffs(bits) - 1);
    u64 units = u64(__shfl_sync(ALL_LANES, through_own, 31)) * CELL_UNITS;
    __syncwarp();

    const Unit* source = reinterpret_cast<const Unit*>(compaction.source) + first * CELL_UNITS;
    for (u64 base = warp % PARTS * (32 * BATCH) + lane; base < units; base += 32 * BATCH * PARTS) {
      Unit loaded[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        u64 unit = base + 32 * at;
        if (unit < units) loaded[at] = __ldg(source + u64(list[unit / CELL_UNITS]) * CELL_UNITS + unit % CELL_UNITS);
      }
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        if (base + 32 * at < units) out[base + 32 * at] = loaded[at];
      }
    }
  }
};

}  // namespace seq
