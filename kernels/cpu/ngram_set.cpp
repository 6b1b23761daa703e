// Builds a set of runs of cells, and finds the rows that contain one.
#include "common/ngram_set.h"

#include "cpu/digest.h"
#include "cpu/scratch_file.h"

namespace seq {
namespace {

struct PlaceWeights {
  i64 count;
  Digest* weights;

  void run() const {
    for (int place = 0; place < count; ++place) weights[place] = place_weight(place);
  }
};

// Lists the digests of the runs that start at cells [first, last), and adds the runs to the filters, which threads share.
struct ListRuns : RunArguments {
  i64 first;
  i64 last;
  Digest* digests;  // with room for one at each cell
  i64* listed;

  SEQ_WIDEST_VECTORS void run() const {
    Digest codes[NGRAM_TILE + MAX_NGRAM];
    u64 hashes[NGRAM_TILE];
    i64 count = 0;
    i64 row = last_where<i64>(0, rows - 1, [&](i64 row) { return offsets[row] <= first; });
    for (; row < rows && offsets[row] < last; ++row) {
      const int length = int(lesser(ngram, offsets[row + 1] - offsets[row]));
      const i64 end = length ? lesser(last, offsets[row + 1] - length + 1) : 0;
      for (i64 start = greater(first, offsets[row]); start < end; start += NGRAM_TILE) {
        const int places = int(lesser<i64>(NGRAM_TILE, end - start));
        for (int at = 0; at < places + length - 1; ++at) codes[at] = cell_code(cells, kind, start + at);
        for (int at = 0; at < places; ++at) digests[count++] = digest_run(codes + at, length, hashes[at]);
        for (int at = 0; at < places; ++at) {
          __atomic_fetch_or(&filter_of(length).word_of(hashes[at]), BloomFilter::bits_of(hashes[at]), __ATOMIC_RELAXED);
        }
      }
    }
    *listed = count;
  }

  // Also gives the hash by which the filter knows the run, and has the cache fetch its word.
  SEQ_FN Digest digest_run(const Digest* codes, int length, u64& hash) const {
    RunHash run;
    while (run.length < (length < ngram ? shortest : length)) run.add(codes[run.length], weights);
    hash = run.sum.low;
    __builtin_prefetch(&filter_of(length).word_of(hash), 1);
    while (run.length < length) run.add(codes[run.length], weights);
    return run.digest();
  }
};

struct MatchRows : MatchArguments {
  ScratchFile file;  // has the table if `table` is null. It runs on past its last slot, and does not wrap around.

  bool file_has(Digest digest) const {
    constexpr int READ_SLOTS = 16;
    for (i64 slot = home_slot(digest.low, slots);; slot += READ_SLOTS) {
      Digest held[READ_SLOTS];
      file.read(held, sizeof held, slot * sizeof(Digest));
      for (Digest each : held) {
        if (each == digest || each.is_zero()) return each == digest;
      }
    }
  }

  __attribute__((noinline)) bool confirm(i64 cell, i64 least, i64 most) const {
    return starts_run(cell, kind, least, most, [&](Digest digest) { return table ? table_has(digest) : file_has(digest); });
  }

  // Whether a run of `least` to `most` cells starts in the tile at cell `first`, in a row that ends at `end`.
  SEQ_FN bool tile_matches(RunHasher& hasher, i64 first, i64 end, i64 least, i64 most) const {
    const BloomFilter own_filter = filter_of(least);
    const int places = int(clamp<i64>(end - first - least + 1, 0, NGRAM_TILE));
    hasher.hash(places, int(least));
    // With no branch, many of the filter's cache misses are in flight at once.
    u8 passed[NGRAM_TILE];
    for (int at = 0; at < places; ++at) passed[at] = own_filter.may_have(hasher.hashes[at]);
    for (const u8* at = passed; (at = static_cast<const u8*>(std::memchr(at, 1, passed + places - at))); ++at) {
      const i64 cell = first + (at - passed);
      if (confirm(cell, least, lesser(most, end - cell))) return true;
    }
    return false;
  }

  SEQ_WIDEST_VECTORS void run() const {
    RunHasher hasher{int(ngram)};
    for (i64 row = 0; row < rows; ++row) {
      const i64 end = offsets[row + 1];
      for (i64 first = offsets[row]; first < end && !matched[row]; first += NGRAM_TILE) {
        hasher.load(cells, kind, first, int(lesser<i64>(NGRAM_TILE + ngram - 1, end - first)));
        matched[row] = tile_matches(hasher, first, end, ngram, ngram) ||
                       (shortest && tile_matches(hasher, first, end, shortest, ngram - 1));
      }
    }
  }
};

SEQ_KERNEL(PlaceWeights)
SEQ_KERNEL(ListRuns)
SEQ_KERNEL(MatchRows)

}  // namespace
}  // namespace seq
