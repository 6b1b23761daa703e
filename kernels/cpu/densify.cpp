// Sparse rows to dense ones on the CPU: each row is filled and then written while it is still in the cache.
#include "common/densify.h"

#include <vector>

#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

struct Densify : DensifyArguments {
  template <class Size> void scatter(Size size) const {
    std::vector<bool> seen(duplicated ? width : 0);
    for (i64 row = 0; row < rows; ++row) {
      u8* dense = out + row * width * size;
      fill_cells(dense, fill, width, size);
      for (i64 entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
        i64 index = read_integer(indices, index_kind, entry);
        if (u64(index) >= u64(width)) return out_of_range->report(row);
        std::memcpy(dense + index * size, values ? values + entry * size : mark, size);
        if (!duplicated) continue;
        if (seen[index]) duplicated->report(row);
        seen[index] = true;
      }
      if (!duplicated) continue;
      for (i64 entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
        seen[read_integer(indices, index_kind, entry)] = false;
      }
    }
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
