// Best-fit bin packing, in O(n log n). Each choice depends on the last, so it runs on the host for either device.
#include <map>

#include "cpu/registry.h"

namespace seq {
namespace {

// Puts each length, in turn, in the bin that it leaves the least room in, or else in a new one. Of bins with equal
// room, the one that has had it longest is taken. Bins are numbered as they are opened.
struct BestFit {
  i64 count;
  const i32* lengths;  // from 1 to `capacity`, falling
  i64 capacity;
  i32* bins;

  void run() const {
    std::multimap<i32, i32> by_room;  // equal keys stay in the order in which they came
    i32 opened = 0;
    for (i64 item = 0; item < count; ++item) {
      auto best = by_room.lower_bound(lengths[item]);
      if (best == by_room.end()) best = by_room.emplace_hint(best, i32(capacity), opened++);
      auto bin = by_room.extract(best);
      bins[item] = bin.mapped();
      bin.key() -= lengths[item];
      if (bin.key() >= lengths[count - 1]) by_room.insert(std::move(bin));
    }
  }
};

SEQ_KERNEL(BestFit)

}  // namespace
}  // namespace seq
