#include "common/gather.h"

#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

struct Gather : GatherArguments {
  template <class Size> SEQ_FN void copy_with(Size size, i64 rows_kind, i64 kind) const {
    const GatherArguments it = *this;
    RowCursor cursor;
    for (i64 entry = 0; entry < it.entries; ++entry) {
      i64 from = it.source_of(entry, cursor, rows_kind, kind, it.is_shared);
      copy_cell(it.out + entry * size, from < 0 ? it.fill : it.values + from * size, size);
    }
  }

  // The usual forms get loops of their own.
  template <class Size> SEQ_WIDE_VECTORS void copy(Size size) const {
    if (entry_rows == ALL_IN_ROW_0 && index_kind == -4) copy_with(size, ALL_IN_ROW_0, -4);
    else if (entry_rows == ALL_IN_ROW_0 && index_kind == -8) copy_with(size, ALL_IN_ROW_0, -8);
    else if (entry_rows == BY_OFFSETS && index_kind == -4) copy_with(size, BY_OFFSETS, -4);
    else if (entry_rows == BY_OFFSETS && index_kind == -8) copy_with(size, BY_OFFSETS, -8);
    else copy_with(size, entry_rows, index_kind);
  }

  void run() const {
    with_size(cell_bytes, [&](auto size) { copy(size); });
  }
};

SEQ_KERNEL(Gather)
SEQ_KERNEL(ForEach<FindTileRow>)
SEQ_EXPORT(ALL_IN_ROW_0) SEQ_EXPORT(EQUAL_SHARES) SEQ_EXPORT(BY_OFFSETS) SEQ_EXPORT(ROW_INDEX_TILE)

}  // namespace
}  // namespace seq
