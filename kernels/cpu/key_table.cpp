// A hash table that gives each distinct key a code, counting from 1. Python owns the slots, so a table can be kept.
#include <cstring>

#include "cpu/registry.h"

namespace seq {
namespace {

// Keys whose slots are fetched together, so that their cache misses overlap.
constexpr i64 AHEAD = 32;

// MurmurHash3's finalizer, which is one to one.
SEQ_FN u64 scrambled(u64 word) {
  word = (word ^ word >> 33) * 0xff51afd7ed558ccdULL;
  word = (word ^ word >> 33) * 0xc4ceb9fe1a85ec53ULL;
  return word ^ word >> 33;
}

template <class Word> SEQ_FN u64 load(const u8* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// A word that differs for any two runs of `size` bytes, where that is at most 8.
SEQ_FN u64 load_short(const u8* bytes, i64 size) {
  if (size >= 4) return load<u32>(bytes) | load<u32>(bytes + size - 4) << 32;
  return size ? u64(bytes[0]) | u64(bytes[size / 2]) << 8 | u64(bytes[size - 1]) << 16 : 0;
}

// Runs of bytes: between offsets, or without them all of one width.
struct Keys {
  const u8* bytes;
  const i64* offsets;
  i64 width;

  SEQ_FN const u8* at(i64 key) const { return bytes + (offsets ? offsets[key] : key * width); }
  SEQ_FN i64 size(i64 key) const { return offsets ? offsets[key + 1] - offsets[key] : width; }
  // Whether equal hashes mean equal keys.
  SEQ_FN bool are_words() const { return !offsets && width <= 8; }

  SEQ_FN u64 hash(i64 key) const {
    const u8* next = at(key);
    i64 left = size(key);
    u64 state = left * 0x9e3779b97f4a7c15ULL;
    for (; left > 8; left -= 8, next += 8) state = scrambled(state ^ load<u64>(next));
    return scrambled(state ^ load_short(next, left));
  }
};

struct Slot {
  u64 hash;
  u32 code;   // 0 in a free slot
  u32 first;  // the key's first place among `known`
};

// The slots are a power of two, and some are free.
struct Table {
  Keys known;
  Slot* slots;
  u64 mask;

  // The key's slot, or else the free one that it would get.
  SEQ_FN Slot& probe(const Keys& keys, i64 key, u64 hash) const {
    for (u64 place = hash & mask;; place = (place + 1) & mask) {
      Slot& slot = slots[place];
      if (!slot.code) return slot;
      if (slot.hash != hash) continue;
      if (keys.are_words()) return slot;
      const i64 size = keys.size(key);
      if (size == known.size(slot.first) && (!size || !std::memcmp(keys.at(key), known.at(slot.first), size))) return slot;
    }
  }

  SEQ_FN void hash_ahead(const Keys& keys, i64 start, i64 stop, u64* hashes) const {
    for (i64 key = start; key < stop; ++key) __builtin_prefetch(slots + ((hashes[key - start] = keys.hash(key)) & mask));
    if (keys.are_words()) return;
    // A longer key is compared with the known one, whose offset and then bytes are two more misses.
    u32 firsts[AHEAD];
    for (i64 at = 0; at < stop - start; ++at) {
      u64 place = hashes[at] & mask;
      while (slots[place].code && slots[place].hash != hashes[at]) place = (place + 1) & mask;
      firsts[at] = slots[place].first;
      if (known.offsets) __builtin_prefetch(known.offsets + firsts[at]);
    }
    for (i64 at = 0; at < stop - start; ++at) __builtin_prefetch(known.at(firsts[at]));
  }
};

// Enters the table's own keys until all are in or `most` are distinct. A null key has the code 0.
struct EnterKeys {
  Table table;
  i64 count;
  const u8* nulls;
  i64 most;     // leaves more than AHEAD slots free
  i64 earlier;  // the distinct keys that the table had before these
  i32* codes;
  i32* firsts;    // of each new key
  i64* progress;  // the keys that are done, and the distinct ones in the table

  void run() const {
    const EnterKeys it = *this;
    i64 start = progress[0], distinct = progress[1];
    for (u64 hashes[AHEAD]; start < it.count && distinct < it.most;) {
      const i64 stop = lesser(start + AHEAD, it.count);
      it.table.hash_ahead(it.table.known, start, stop, hashes);
      for (i64 key = start; key < stop; ++key) {
        it.codes[key] = 0;
        if (it.nulls && it.nulls[key]) continue;
        Slot& slot = it.table.probe(it.table.known, key, hashes[key - start]);
        if (!slot.code) {
          it.firsts[distinct - it.earlier] = key;
          slot = {hashes[key - start], u32(++distinct), u32(key)};
        }
        it.codes[key] = slot.code;
      }
      start = stop;
    }
    progress[0] = start, progress[1] = distinct;
  }
};

// Copies slots into a larger table that is empty.
struct MoveSlots {
  i64 count;
  const Slot* old_slots;
  Slot* slots;
  u64 mask;

  void run() const {
    for (const Slot* old = old_slots; old < old_slots + count; ++old) {
      if (!old->code) continue;
      u64 place = old->hash & mask;
      while (slots[place].code) place = (place + 1) & mask;
      slots[place] = *old;
    }
  }
};

// Gives each key its code, and 0 to one that is null or unknown. The keys are laid out like the table's own.
struct FindKeys {
  Table table;
  Keys keys;
  i64 count;
  const u8* nulls;
  i32* codes;

  void run() const {
    const FindKeys it = *this;
    u64 hashes[AHEAD];
    for (i64 start = 0; start < it.count; start += AHEAD) {
      const i64 stop = lesser(start + AHEAD, it.count);
      it.table.hash_ahead(it.keys, start, stop, hashes);
      for (i64 key = start; key < stop; ++key) {
        it.codes[key] = it.nulls && it.nulls[key] ? 0 : it.table.probe(it.keys, key, hashes[key - start]).code;
      }
    }
  }
};

SEQ_KERNEL(EnterKeys) SEQ_KERNEL(MoveSlots) SEQ_KERNEL(FindKeys)

}  // namespace
}  // namespace seq
