// Best-fit decreasing, in O(n log n). Each choice depends on the last, so it runs on the host for either device.
#include <algorithm>
#include <map>
#include <numeric>
#include <vector>

#include "cpu/registry.h"

namespace seq {
namespace {

// Takes a group's items longest first, and puts each in the bin that it leaves the least room in, or else in a new one.
// Equal items keep their order. Of bins with equal room, the one that has had it longest is taken.
struct BestFit {
  i64 group_count;
  const i64* groups;   // offsets among the items
  const i64* lengths;  // from 1 to `capacity`
  i64 capacity;
  i64* order;   // the items, bin after bin. Bins come as they were opened.
  i64* firsts;  // the bins' offsets in `order`, with room for a bin for each item
  i64* bin_count;

  // The bin of each item, counted from 0.
  std::vector<i64> choose_bins(const std::vector<i64>& longest_first) const {
    std::multimap<i64, i64> by_room;  // equal keys stay in the order in which they came
    std::vector<i64> bins;
    bins.reserve(longest_first.size());
    i64 opened = 0, shortest = lengths[longest_first.back()];
    while (bins.size() < longest_first.size()) {
      auto next_length = [&] { return bins.size() < longest_first.size() ? lengths[longest_first[bins.size()]] : 0; };
      auto best = by_room.lower_bound(next_length());
      if (best == by_room.end()) best = by_room.emplace_hint(best, capacity, opened++);
      i64 too_little = best == by_room.begin() ? 0 : std::prev(best)->first;
      auto bin = by_room.extract(best);
      // It stays the best for as long as it has room, and no fuller bin has.
      for (i64 length = next_length(); too_little < length && length <= bin.key(); length = next_length()) {
        bins.push_back(bin.mapped());
        bin.key() -= length;
      }
      if (bin.key() >= shortest) by_room.insert(std::move(bin));
    }
    return bins;
  }

  std::vector<i64> by_falling_length(i64 first, i64 stop) const {
    std::vector<i64> items(stop - first);
    i64 longest = *std::max_element(lengths + first, lengths + stop);
    if (longest > stop - first) {
      std::iota(items.begin(), items.end(), first);
      std::stable_sort(items.begin(), items.end(), [&](i64 a, i64 b) { return lengths[a] > lengths[b]; });
      return items;
    }
    std::vector<i64> places(longest);
    for (i64 item = first; item < stop; ++item) ++places[longest - lengths[item]];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), i64(0));
    for (i64 item = first; item < stop; ++item) items[places[longest - lengths[item]]++] = item;
    return items;
  }

  void pack(i64 first, i64 stop) const {
    std::vector<i64> items = by_falling_length(first, stop);
    std::vector<i64> bins = choose_bins(items), places(*std::max_element(bins.begin(), bins.end()) + 1);
    for (i64 bin : bins) ++places[bin];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), first);
    std::copy(places.begin(), places.end(), firsts + *bin_count);
    *bin_count += places.size();
    for (std::size_t at = 0; at < items.size(); ++at) order[places[bins[at]]++] = items[at];
  }

  void run() const {
    *bin_count = 0;
    for (i64 group = 0; group < group_count; ++group) {
      if (groups[group] < groups[group + 1]) pack(groups[group], groups[group + 1]);
    }
    firsts[*bin_count] = groups[group_count];
  }
};

SEQ_KERNEL(BestFit)

}  // namespace
}  // namespace seq
