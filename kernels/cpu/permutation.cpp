// A keyed permutation of [0, count) that can be evaluated anywhere, in both directions, with no state.
// Users' shuffled datasets depend on its values, so nothing here may change them.
#include <numeric>
#include <utility>
#include <vector>

#include "common/arithmetic.h"
#include "cpu/registry.h"

namespace seq {
namespace {

// A Feistel network on a few bits is measurably uneven, so up to this count the whole order is drawn.
constexpr i64 MOST_DRAWN = 4096;
constexpr int ROUNDS = 8;
// Items that go through a round together, so that their multiplications overlap.
constexpr int LANES = 16;

// A number in [0, bound), for a bound of up to 2^32.
SEQ_FN u64 below(u64 word, u64 bound) { return (word >> 32) * bound >> 32; }

// Splits a number into its low bits and the rest, and adds to each in turn a random function of the other.
// It permutes less than one part in 30 more than `count` numbers. Adding, unlike xor, also gives odd permutations.
struct Feistel {
  int bits = 0;
  u64 mask, highs, keys[ROUNDS];

  Feistel(u64 count, u64 key) {
    while (bits < 32 && u64(1) << 2 * bits < count) ++bits;
    mask = (u64(1) << bits) - 1;
    highs = (count + mask) >> bits;
    for (int round = 0; round < ROUNDS; ++round) keys[round] = random_word(key, round);
  }

  template <bool Inverse, int Lanes> SEQ_FN void apply(u64* numbers) const {
    u64 low[Lanes], high[Lanes];
    for (int lane = 0; lane < Lanes; ++lane) low[lane] = numbers[lane] & mask, high[lane] = numbers[lane] >> bits;
    for (int done = 0; done < ROUNDS; ++done) {
      const int round = Inverse ? ROUNDS - 1 - done : done;
      for (int lane = 0; lane < Lanes; ++lane) {
        if (round % 2) {
          const u64 shift = random_word(keys[round], high[lane]);
          low[lane] = (Inverse ? low[lane] - shift : low[lane] + shift) & mask;
        } else {
          const u64 shift = below(random_word(keys[round], low[lane]), highs);
          const u64 sum = high[lane] + (Inverse ? highs - shift : shift);
          high[lane] = lesser(sum, sum - highs);
        }
      }
    }
    for (int lane = 0; lane < Lanes; ++lane) numbers[lane] = high[lane] << bits | low[lane];
  }
};

// `in` has `items` numbers, each in [0, count).
struct KeyedOrder {
  i64 count;
  u64 key;
  i64 is_inverse;
  i64 items;
  const u64* in;
  u64* out;

  void by_fisher_yates(u64 own_key) const {
    std::vector<u64> order(count), inverse(count);
    std::iota(order.begin(), order.end(), u64(0));
    for (i64 last = 1; last < count; ++last) std::swap(order[last], order[random_word(own_key, last) % (last + 1)]);
    for (i64 position = 0; position < count; ++position) inverse[order[position]] = position;
    for (i64 item = 0; item < items; ++item) out[item] = (is_inverse ? inverse : order)[in[item]];
  }

  template <bool Inverse> void by_feistel(u64 own_key) const {
    const Feistel network(count, own_key);
    for (i64 first = 0; first < items; first += LANES) {
      const i64 lanes = lesser<i64>(LANES, items - first);
      u64 numbers[LANES] = {};
      std::memcpy(numbers, in + first, lanes * sizeof(u64));
      network.apply<Inverse, LANES>(numbers);
      for (i64 lane = 0; lane < lanes; ++lane) {
        // Cycle walking: a result past the end goes through again.
        while (numbers[lane] >= u64(count)) network.apply<Inverse, 1>(numbers + lane);
        out[first + lane] = numbers[lane];
      }
    }
  }

  void run() const {
    const u64 own_key = random_word(random_word(key, 0), count);
    if (count <= MOST_DRAWN) by_fisher_yates(own_key);
    else if (is_inverse) by_feistel<true>(own_key);
    else by_feistel<false>(own_key);
  }
};

SEQ_KERNEL(KeyedOrder)

}  // namespace
}  // namespace seq
