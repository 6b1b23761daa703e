#include "common/pieces.h"

#include "cpu/registry.h"

namespace seq {

struct PiecePositions : PiecePositionsArguments {
  SEQ_WIDE_VECTORS void run() const {
    constexpr i32 GROUP = 16;
    const PiecePositions it = *this;
    const i64* row_end = it.row_index.offsets + 1;
    for (i64 cell = 0, cut = it.period ? it.period : it.cells; cell < it.cells;) {
      i64 end = lesser(lesser(*row_end, cut), it.cells);
      i32 *own = it.out + cell, at = 0, count = i32(end - cell);
      // Writing past a short piece, for the next to overwrite, saves a branch that cannot be predicted.
      if (cell + GROUP <= it.cells) {
        for (; at < GROUP; ++at) own[at] = at;
      }
      for (; at < count; ++at) own[at] = at;
      row_end += end == *row_end, cut += end == cut ? it.period : 0, cell = end;
    }
  }
};

SEQ_KERNEL(PiecePositions)
SEQ_KERNEL(ForEach<CountPieces>)
SEQ_KERNEL(ForEach<CutRows>)
SEQ_KERNEL(ForEach<CountUpTo>)
SEQ_KERNEL(ForEach<FindEdge>)
SEQ_KERNEL(ForEach<JoinRows>)
SEQ_EXPORT_FROM(Cutting::, WHOLE_WINDOWS) SEQ_EXPORT_FROM(Cutting::, ALL_WINDOWS) SEQ_EXPORT_FROM(Cutting::, AT_MULTIPLES)

}  // namespace seq
