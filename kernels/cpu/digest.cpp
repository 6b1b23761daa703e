// Digests of numbers, lists and texts, and a table that tells which have come before.
#include "cpu/digest.h"

#include "common/digest_table.h"

namespace seq {
namespace {

struct NumberDigests {
  i64 count;
  const void* cells;
  i64 kind;
  Digest* digests;

  void run() const {
    const NumberDigests it = *this;
    SEQ_WITH_KIND(kind, for (i64 at = 0; at < it.count; ++at) it.digests[at] = digest_at(it.cells, KIND, at))
  }
};

// The digest of each row of cells.
struct SumTerms {
  i64 rows;
  const i64* offsets;
  const void* cells;
  i64 kind;
  Digest* sums;

  SEQ_FN void sum_rows(i64 cell_kind) const {
    for (i64 row = 0; row < rows; ++row) {
      const i64 start = offsets[row], length = offsets[row + 1] - start;
      u64 low = 0, high = 0;
      for (i64 at = 0; at < length; ++at) {
        const Digest part = term(at, digest_at(cells, cell_kind, start + at));
        low += part.low, high += part.high;
      }
      sums[row] = {low, high};
    }
  }

  SEQ_WIDEST_VECTORS void run() const {
    const SumTerms it = *this;
    SEQ_WITH_KIND(kind, it.sum_rows(KIND))
  }
};

// Tells whether a text is the one plain spelling of a 64-bit integer, and if so gives that integer's digest.
bool spells_integer(const u8* text, i64 length, Digest& digest) {
  const bool is_negative = length > 1 && text[0] == '-';
  if (length == 0 || length > 20 || (text[is_negative] == '0' && length > 1)) return false;
  u64 magnitude = 0;
  for (i64 at = is_negative; at < length; ++at) {
    const u64 digit = u64(text[at]) - '0';
    if (digit > 9 || magnitude > (~u64(0) - digit) / 10) return false;
    magnitude = 10 * magnitude + digit;
  }
  if (is_negative && magnitude > u64(1) << 63) return false;
  digest = is_negative ? Digest{0 - magnitude, INT64_TAG} : Digest{magnitude, magnitude >> 63};
  return true;
}

// A text counts as a list: its length, and then its bytes as little-endian int64, the last filled up with zeros.
// One that spells an integer counts as that, since a single new id such as 007 turns a CSV's whole column into text.
struct TextDigests {
  i64 rows;
  const i64* offsets;
  const u8* bytes;
  Digest* digests;

  SEQ_WIDEST_VECTORS void run() const {
    for (i64 row = 0; row < rows; ++row) {
      const u8* text = bytes + offsets[row];
      const i64 length = offsets[row + 1] - offsets[row], whole = length / 8;
      if (spells_integer(text, length, digests[row])) continue;
      auto [low, high] = term(0, {u64(length), INT64_TAG});
      for (i64 at = 0; at < whole; ++at) {
        u64 word;
        std::memcpy(&word, text + 8 * at, 8);
        const Digest part = term(at + 1, {word, INT64_TAG});
        low += part.low, high += part.high;
      }
      digests[row] = {low, high};
      u64 rest = 0;
      for (i64 at = length - 1; at >= 8 * whole; --at) rest = rest << 8 | text[at];
      if (length % 8) digests[row] += term(whole + 1, {rest, INT64_TAG});
    }
  }
};

// Adds to each sum the term of a value at one position.
struct AddTerms {
  i64 count;
  u64 position;
  const Digest* values;
  Digest* sums;

  SEQ_WIDEST_VECTORS void run() const {
    const AddTerms it = *this;
    for (i64 at = 0; at < it.count; ++at) it.sums[at] += term(it.position, it.values[at]);
  }
};

// Inserts digests that are numbered from `first_number`. A slot of three words keeps the number of the first.
struct InsertDigests {
  static constexpr i64 LOOKAHEAD = 16;

  u64* table;
  i64 slots;
  i64 slot_words;
  i64 count;
  const Digest* digests;
  i64 first_number;
  i64* firsts;  // for each digest: its own number if it is new, else the first's, or -1 if slots keep no numbers

  void run() const {
    const InsertDigests it = *this;
    for (i64 at = 0; at < it.count; ++at) {
      const u64 coming = it.digests[lesser(at + LOOKAHEAD, it.count - 1)].low;
      __builtin_prefetch(it.table + home_slot(coming, it.slots) * it.slot_words, 1);
      const Digest digest = never_zero(it.digests[at]);
      u64* slot = it.table + find_slot(it.table, it.slots, it.slot_words, digest) * it.slot_words;
      if (slot[0] | slot[1]) {
        it.firsts[at] = it.slot_words > 2 ? i64(slot[2]) : -1;
        continue;
      }
      slot[0] = digest.low, slot[1] = digest.high;
      it.firsts[at] = it.first_number + at;
      if (it.slot_words > 2) slot[2] = it.first_number + at;
    }
  }
};

// Copies a table's entries to a larger one, which is empty.
struct MoveDigests {
  const u64* source;
  i64 source_slots;
  u64* table;
  i64 slots;
  i64 slot_words;

  void run() const {
    for (const u64* slot = source; slot < source + source_slots * slot_words; slot += slot_words) {
      if (!(slot[0] | slot[1])) continue;
      u64* target = table + find_slot(table, slots, slot_words, {slot[0], slot[1]}) * slot_words;
      for (i64 word = 0; word < slot_words; ++word) target[word] = slot[word];
    }
  }
};

SEQ_KERNEL(NumberDigests)
SEQ_KERNEL(SumTerms)
SEQ_KERNEL(TextDigests)
SEQ_KERNEL(AddTerms)
SEQ_KERNEL(InsertDigests)
SEQ_KERNEL(MoveDigests)
SEQ_EXPORT(INT64_TAG) SEQ_EXPORT(UINT64_TAG) SEQ_EXPORT(NULL_TAG) SEQ_EXPORT(TIME_TAG)
SEQ_EXPORT(FLOAT32_CELLS) SEQ_EXPORT(FLOAT64_CELLS) SEQ_EXPORT(DIGEST_CELLS)
SEQ_EXPORT(MAX_NGRAM) SEQ_EXPORT(NGRAM_TILE)

}  // namespace
}  // namespace seq
