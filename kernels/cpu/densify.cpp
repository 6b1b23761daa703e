// Sparse rows to dense ones on the CPU: each row is filled and then written while it is still in the cache.
#include "common/densify.h"

#include <vector>

#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

struct Densify : DensifyArguments {
  template <class Size> SEQ_WIDE_VECTORS void scatter(Size size) const {
    const DensifyArguments it = *this;
    std::vector<bool> seen(duplicated ? width : 0);
    for (i64 row = 0; row < it.rows; ++row) {
      u8* dense = it.out + row * it.width * size;
      const i64 first = it.offsets[row], end = it.offsets[row + 1];
      fill_cells(dense, it.fill, it.width, size);
      for (i64 entry = first; entry < end; ++entry) {
        i64 index = read_integer(it.indices, it.index_kind, entry);
        if (u64(index) >= u64(it.width)) return out_of_range->report(row);
        copy_cell(dense + index * size, it.values ? it.values + entry * size : it.mark, size);
      }
      if (it.duplicated && has_duplicates(first, end, seen)) return duplicated->report(row);
    }
  }

  // Where there are none, `seen` is left clear.
  bool has_duplicates(i64 first, i64 end, std::vector<bool>& seen) const {
    for (i64 entry = first; entry < end; ++entry) {
      auto is_seen = seen[read_integer(indices, index_kind, entry)];
      if (is_seen) return true;
      is_seen = true;
    }
    for (i64 entry = first; entry < end; ++entry) seen[read_integer(indices, index_kind, entry)] = false;
    return false;
  }

  void run() const {
    with_size(cell_bytes, [&](auto size) { scatter(size); });
  }
};

SEQ_KERNEL(Densify)
#define SEQ_SUM(T) SEQ_KERNEL(ForEach<SumDuplicates<T>>)
SEQ_FOR_EACH_NUMBER(SEQ_SUM)

}  // namespace
}  // namespace seq
