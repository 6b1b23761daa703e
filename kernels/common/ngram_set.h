// Finds the rows that contain a run of cells from a set. The set has N-grams, and whole rows that are shorter.
//
// A Bloom filter on 64-bit hashes rules out most places, and a table of 128-bit digests decides the others. A second
// filter knows the short rows by their first `shortest` cells, so a place takes two looks however many lengths they have.
#pragma once

#include "common/digest_table.h"
#include "common/ngrams.h"

namespace seq {

// A hash has three bits in one word.
struct BloomFilter {
  u64* words;
  i64 count;

  SEQ_FN static u64 bits_of(u64 hash) { return 1ULL << (hash >> 8 & 63) | 1ULL << (hash >> 14 & 63) | 1ULL << (hash >> 20 & 63); }
  SEQ_FN u64& word_of(u64 hash) const { return words[home_slot(hash, count)]; }
  SEQ_FN bool may_have(u64 hash) const { return (bits_of(hash) & ~word_of(hash)) == 0; }
};

// Builds the hash of a run, cell by cell.
struct RunHash {
  Digest sum{};
  int length = 0;

  SEQ_FN void add(Digest code, const Digest* weights) {
    sum += {code.low * weights[length].low, code.high * weights[length].high};
    ++length;
  }

  SEQ_FN Digest digest() const { return never_zero(term(length, sum)); }
};

struct RunArguments {
  i64 rows;
  const i64* offsets;
  const void* cells;
  i64 kind;
  i64 ngram;
  i64 shortest;           // of the set's short rows, and 0 if it has none
  const Digest* weights;  // the place_weight of each of `ngram` places
  BloomFilter filter, short_filter;

  SEQ_FN BloomFilter filter_of(i64 length) const { return length < ngram ? short_filter : filter; }
};

struct MatchArguments : RunArguments {
  const u8* has_length;  // for each length up to `ngram`: whether the set has runs of it
  const u64* table;
  i64 slots;
  u8* matched;  // for each row; zeroed

  SEQ_FN bool table_has(Digest digest) const {
    const u64* slot = table + 2 * find_slot(table, slots, 2, digest);
    return slot[0] | slot[1];
  }

  // Whether a run of the set, with `least` to `most` cells, starts at this cell. The row must have `most` cells left.
  template <class Has> SEQ_FN bool starts_run(i64 cell, i64 cell_kind, i64 least, i64 most, Has has) const {
    RunHash run;
    while (run.length < most) {
      run.add(cell_code(cells, cell_kind, cell + run.length), weights);
      if (run.length >= least && has_length[run.length] && has(run.digest())) return true;
    }
    return false;
  }
};

}  // namespace seq
