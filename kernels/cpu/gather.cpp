#include "common/gather.h"

#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

struct Gather : GatherArguments {
  void run() const {
    with_size(cell_bytes, [&](auto size) {
      RowCursor cursor;
      for (i64 entry = 0; entry < entries; ++entry) {
        i64 from = source_of(entry, cursor, entry_rows, index_kind, is_shared);
        std::memcpy(out + entry * size, from < 0 ? fill : values + from * size, size);
      }
    });
  }
};

SEQ_KERNEL(Gather)
SEQ_KERNEL(ForEach<FindTileRow>)

}  // namespace
}  // namespace seq
