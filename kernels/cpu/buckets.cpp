// A counting sort of rows by a small number each, one column at a time.
#include <vector>

#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

template <class Bucket> struct CountBuckets {
  i64 rows;
  const Bucket* buckets;
  i64* counts;

  void run() const {
    const CountBuckets it = *this;
    for (i64 row = 0; row < it.rows; ++row) ++it.counts[it.buckets[row]];
  }
};

// Writes each bucket's cells one after another, from its entry in `firsts` on.
struct ScatterCells {
  i64 rows;
  const u16* buckets;
  i64 bucket_count;
  const i64* firsts;
  const u8* source;
  u8* out;
  i64 cell_bytes;

  void run() const {
    std::vector<u8*> next(bucket_count);
    for (i64 bucket = 0; bucket < bucket_count; ++bucket) next[bucket] = out + firsts[bucket] * cell_bytes;
    with_size(cell_bytes, [*this, places = next.data()](auto size) {
      for (i64 row = 0; row < rows; ++row) {
        u8* place = places[buckets[row]];
        places[buckets[row]] = place + size;
        // The hardware follows only a few streams at once.
        __builtin_prefetch(place + 64, 1);
        copy_cell(place, source + row * size, size);
      }
    });
  }
};

// Copies one range of cells from each source, one after another. A source that is absent gives zeros.
struct JoinRanges {
  i64 count;
  const i64 *sources, *starts, *stops;
  u8* out;
  i64 cell_bytes;

  void run() const {
    u8* to = out;
    for (i64 index = 0; index < count; ++index) {
      const i64 size = (stops[index] - starts[index]) * cell_bytes;
      if (const auto source = reinterpret_cast<const u8*>(sources[index])) {
        std::memcpy(to, source + starts[index] * cell_bytes, size);
      } else {
        std::memset(to, 0, size);
      }
      to += size;
    }
  }
};

SEQ_KERNEL(CountBuckets<u16>)
SEQ_KERNEL(CountBuckets<u32>)
SEQ_KERNEL(JoinRanges)
SEQ_KERNEL(ScatterCells)

}  // namespace
}  // namespace seq
