// Sums that lose nothing, and so do not depend on the order of adding.
//
// A thread adds to a RunningSum of its own, and passes what that cannot hold to an ExactSum, which threads may share.
#pragma once

#include "common/numbers.h"

namespace seq {

// Returns the word as it was before.
SEQ_FN u64 add_to_shared_word(u64& word, u64 number) {
#ifdef __CUDACC__
  return atomicAdd(&word, number);
#else
  return (word += number) - number;
#endif
}

// Zeroed memory is a sum of 0.
template <class T, bool = IS_FLOAT<T>> struct ExactSum {
  static constexpr int WORDS = 2;

  u64 words[WORDS];  // in two's complement, the lowest first

  SEQ_FN void add(Wide number) {
    u64 low = add_to_shared_word(words[0], number.low);
    add_to_shared_word(words[1], (Wide{low, 0} + number).high);
  }
};

// For floats it counts the type's smallest subnormal, and has room for 2^42 of its largest number.
template <class T> struct ExactSum<T, true> {
  static constexpr int LOWEST_EXPONENT = sizeof(T) == 2 ? -24 : sizeof(T) == 4 ? -149 : -1074;
  static constexpr int WORDS = sizeof(T) == 2 ? 2 : sizeof(T) == 4 ? 5 : 34;
  static constexpr u64 POSITIVE = 1, NEGATIVE = 2;

  u64 words[WORDS];
  u64 infinities;  // the signs that were met; NaN counts as both

  // A finite number must be a sum of the type's values.
  SEQ_FN void add(f64 number) {
    const u64 bits = bit_cast<u64>(number), fraction = bits << 12 >> 12;
    const int exponent = bits >> 52 & 0x7ff;
    const bool is_negative = bits >> 63;
    if (exponent == 0x7ff) return note(fraction ? POSITIVE | NEGATIVE : is_negative ? NEGATIVE : POSITIVE);
    if (number == 0) return;
    const int place = greater(exponent, 1) - 1075 - LOWEST_EXPONENT, first = greater(place, 0);
    const u64 significand = (fraction | u64(exponent != 0) << 52) >> (first - place);
    u64 low = significand << first % 64, high = significand >> 1 >> (63 - first % 64);
    for (int at = first / 64; at < WORDS && (low | high); ++at) {
      u64 before = low ? add_to_shared_word(words[at], is_negative ? 0 - low : low) : 0;
      low = high + (is_negative ? before < low : before + low < low), high = 0;
    }
  }

  SEQ_FN void note(u64 signs) {
#ifdef __CUDACC__
    if (signs & ~*(volatile u64*)&infinities) atomicOr(&infinities, signs);
#else
    infinities |= signs;
#endif
  }
};

template <class T, bool = IS_FLOAT<T>> struct RunningSum {
  Wide sum;

  SEQ_FN void add(T value, ExactSum<T>*) { sum = sum + Wide::of(value); }
  SEQ_FN void join(RunningSum other, ExactSum<T>*) { sum = sum + other.sum; }
  SEQ_FN void hand_over(ExactSum<T>* exact) const { exact->add(sum); }
};

// A float64 and the sum of its rounding errors. That holds most data, unless they span over 100 binary orders.
template <class T> struct RunningSum<T, true> {
  f64 high, low;

  // Knuth's two-sum: adds to `sum`, and returns the error. That is NaN if anything was not finite.
  SEQ_FN static f64 add_with_error(f64& sum, f64 value) {
    const f64 before = sum;
    sum += value;
    const f64 taken = sum - before;
    return (before - (sum - taken)) + (value - taken);
  }

  // Adds the value if that is exact. It has no branch, so that a loop over many sums is vectorised.
  SEQ_FN bool try_add(f64 value) {
    f64 new_high = high, new_low = low;
    const bool is_exact = add_with_error(new_low, add_with_error(new_high, value)) == 0;
    high = is_exact ? new_high : high, low = is_exact ? new_low : low;
    return is_exact;
  }

  SEQ_FN void add(f64 value, ExactSum<T>* exact) {
    if (!try_add(value)) exact->add(value);
  }

  SEQ_FN void join(RunningSum other, ExactSum<T>* exact) { add(other.high, exact), add(other.low, exact); }
  SEQ_FN void hand_over(ExactSum<T>* exact) const { exact->add(high), exact->add(low); }
};

}  // namespace seq
