// Joins rows with similar MinHash signatures into clusters, one band at a time.
//
// Which pairs count follows from the band's keys and the signatures alone. A pair is skipped only if it is joined
// already, so the clusters are the same in any order of the bands, and when threads share the forest.
#include <algorithm>

#include "common/digest_table.h"
#include "common/minhash.h"
#include "cpu/digest.h"
#include "cpu/scratch_file.h"

namespace seq {
namespace {

// How many of the rows before it in its bucket a row is compared with.
constexpr int NEIGHBOURS = 32;

struct BandEntry {
  u64 key;
  i64 row;
};

// Two bits for each hash of a bucket: it has a row, and it has several. Most rows are alone, and need no sorting.
struct BucketCounts {
  u64* words;
  i64 count;

  SEQ_FN u64& word_of(u64 key) const { return words[home_slot(key >> 32 << 32, count)]; }
  SEQ_FN static u64 low_bit(u64 key) { return 1ULL << 2 * (key >> 32 & 31); }

  // Has the cache fetch the word of a key that comes a little after the one at `at`.
  SEQ_FN void look_ahead(const u64* keys, i64 at, i64 rows) const { __builtin_prefetch(&word_of(keys[lesser(at + 32, rows - 1)])); }
};

struct CountBandKeys {
  BucketCounts counts;
  i64 rows;
  const u64* keys;

  void run() const {
    const CountBandKeys it = *this;
    for (i64 at = 0; at < it.rows; ++at) {
      it.counts.look_ahead(it.keys, at, it.rows);
      const u64 bit = BucketCounts::low_bit(it.keys[at]);
      u64& word = it.counts.word_of(it.keys[at]);
      word |= bit | (word & bit) << 1;
    }
  }
};

// Lists the rows that may share their bucket. `entries` has room for all.
struct ListCandidates {
  BucketCounts counts;
  i64 rows;
  const u64* keys;
  i64 first_row;
  BandEntry* entries;
  i64* listed;

  void run() const {
    const ListCandidates it = *this;
    i64 count = 0;
    for (i64 at = 0; at < it.rows; ++at) {
      it.counts.look_ahead(it.keys, at, it.rows);
      it.entries[count] = {it.keys[at], it.first_row + at};
      count += (it.counts.word_of(it.keys[at]) >> 1 & BucketCounts::low_bit(it.keys[at])) != 0;
    }
    *listed = count;
  }
};

struct SortCandidates {
  i64 count;
  BandEntry* entries;

  void run() const {
    std::sort(entries, entries + count, [](BandEntry a, BandEntry b) { return a.key != b.key ? a.key < b.key : a.row < b.row; });
  }
};

struct StoredForest {
  i64* distances;  // null if they are in the file
  ScratchFile file;
};

// Union-find in which a cluster's root is its first row. Each row has the distance back to its parent, so zeros are
// roots. In memory any number of threads may use it, and in a file only one.
struct Forest {
  i64* distances;
  CachedFile file;

  explicit Forest(StoredForest stored) : distances(stored.distances), file(stored.file) {}

  i64 parent(i64 row) {
    if (distances) return row - __atomic_load_n(distances + row, __ATOMIC_RELAXED);
    i64 distance;
    file.read(&distance, 8, 8 * row);
    return row - distance;
  }

  void set_parent(i64 row, i64 parent) {
    const i64 distance = row - parent;
    if (distances) __atomic_store_n(distances + row, distance, __ATOMIC_RELAXED);
    else file.write(&distance, 8, 8 * row);
  }

  // Fails if another thread has given the root a parent.
  bool link(i64 root, i64 parent) {
    if (!distances) return set_parent(root, parent), true;
    i64 none = 0;
    return __atomic_compare_exchange_n(distances + root, &none, root - parent, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  }

  i64 root(i64 row) {
    for (i64 above = parent(row); above != row;) {
      const i64 next = parent(above);
      if (next != above) set_parent(row, next);
      row = above, above = next;
    }
    return row;
  }

  // Returns the root of both.
  i64 unite(i64 one, i64 other) {
    do one = root(one), other = root(other);
    while (one != other && !link(greater(one, other), lesser(one, other)));
    return lesser(one, other);
  }
};

struct FindRoots {
  StoredForest stored;
  i64 first_row;
  i64 rows;
  i64* roots;

  void run() const {
    Forest forest(stored);
    for (i64 at = 0; at < rows; ++at) roots[at] = forest.root(first_row + at);
  }
};

// The first rows' signatures are in blocks in memory, and those of the others in the file.
struct Signatures {
  i64 blocks;
  const i64* first_rows;  // of each block, and of the file
  const u64* const* addresses;
  ScratchFile file;

  void load(i64 row, u64* signature, CachedFile& cache) const {
    constexpr i64 BYTES = 8 * SIGNATURE_WORDS;
    const i64 block = last_where<i64>(0, blocks, [&](i64 block) { return first_rows[block] <= row; });
    const i64 place = row - first_rows[block];
    if (block == blocks) cache.read(signature, BYTES, place * BYTES);
    else std::memcpy(signature, addresses[block] + place * SIGNATURE_WORDS, BYTES);
  }
};

struct Neighbour {
  i64 row;
  i64 root;  // a row of its cluster, and -1 until that is needed
  i64 is_loaded;
  u64 signature[SIGNATURE_WORDS];
};

// The latest rows of the current bucket, in a ring. It starts as zeros, and goes on from call to call.
struct Window {
  u64 bucket;
  i64 added;
  Neighbour ring[NEIGHBOURS + 1];

  Neighbour& at(i64 number) { return ring[number % (NEIGHBOURS + 1)]; }
};

constexpr i64 WINDOW_WORDS = sizeof(Window) / 8;

// Takes the next of a band's entries, in the order of key and row.
struct JoinCandidates {
  // From so many rows in a bucket on, a copy of the row before takes no place in the window.
  static constexpr int CROWDED = 4;

  i64 count;
  const BandEntry* entries;
  Window* window;
  i64 most_differences;  // between two signatures that are similar
  Signatures signatures;
  StoredForest stored_forest;

  SEQ_FN static i64 root_of(Neighbour& it, Forest& forest) { return it.root < 0 ? it.root = forest.root(it.row) : it.root; }

  SEQ_FN int differences(Neighbour& one, Neighbour& other, CachedFile& cache) const {
    for (Neighbour* it : {&one, &other}) {
      if (!it->is_loaded) signatures.load(it->row, it->signature, cache), it->is_loaded = 1;
    }
    // Each byte counts its two slots, and holds at most 2 * SIGNATURE_WORDS.
    constexpr u64 ONES = 0x0101010101010101ULL, LOW_BYTES = 0x00ff00ff00ff00ffULL;
    u64 counts = 0;
    for (int word = 0; word < SIGNATURE_WORDS; ++word) {
      u64 bits = one.signature[word] ^ other.signature[word];
      bits |= bits >> 1, bits |= bits >> 2;
      counts += (bits & ONES) + (bits >> 4 & ONES);
    }
    return ((counts & LOW_BYTES) + (counts >> 8 & LOW_BYTES)) * 0x0001000100010001ULL >> 48;
  }

  SEQ_WIDEST_VECTORS void run() const {
    Forest forest(stored_forest);
    CachedFile cache(signatures.file);
    for (i64 at = 0; at < count; ++at) {
      if (entries[at].key >> 32 != window->bucket) window->bucket = entries[at].key >> 32, window->added = 0;
      const i64 added = window->added;
      Neighbour& latest = window->at(added);
      latest.row = entries[at].row, latest.root = -1, latest.is_loaded = 0;
      for (i64 number = added - 1; number >= greater<i64>(0, added - NEIGHBOURS); --number) {
        Neighbour& earlier = window->at(number);
        if (root_of(earlier, forest) != root_of(latest, forest) && differences(earlier, latest, cache) <= most_differences) {
          earlier.root = latest.root = forest.unite(earlier.root, latest.root);
        }
      }
      if (added < CROWDED || differences(window->at(added - 1), latest, cache)) ++window->added;
    }
  }
};

SEQ_KERNEL(CountBandKeys)
SEQ_KERNEL(ListCandidates)
SEQ_KERNEL(SortCandidates)
SEQ_KERNEL(JoinCandidates)
SEQ_KERNEL(FindRoots)
SEQ_EXPORT(WINDOW_WORDS)

}  // namespace
}  // namespace seq
