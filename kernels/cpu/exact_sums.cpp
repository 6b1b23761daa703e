// Joins exact sums, and rounds those of floats.
#include "common/exact_sums.h"

#include <cmath>

#include "cpu/registry.h"

namespace seq {
namespace {

template <class T> constexpr i64 SUM_WORDS = sizeof(ExactSum<T>) / sizeof(u64);
constexpr i64 INTEGER_SUM_WORDS = SUM_WORDS<i64>, F16_SUM_WORDS = SUM_WORDS<f16>;
constexpr i64 F32_SUM_WORDS = SUM_WORDS<f32>, F64_SUM_WORDS = SUM_WORDS<f64>;
SEQ_EXPORT(INTEGER_SUM_WORDS) SEQ_EXPORT(F16_SUM_WORDS) SEQ_EXPORT(F32_SUM_WORDS) SEQ_EXPORT(F64_SUM_WORDS)

template <class T> struct JoinSums {
  ExactSum<T>* sums;
  const ExactSum<T>* others;

  SEQ_FN void operator()(i64 at) const {
    unsigned __int128 carry = 0;
    for (int word = 0; word < ExactSum<T>::WORDS; ++word, carry >>= 64) {
      sums[at].words[word] = u64(carry = carry + sums[at].words[word] + others[at].words[word]);
    }
    if constexpr (IS_FLOAT<T>) sums[at].note(others[at].infinities);
  }
};

// Gives the nearest value of the type, and of two the even one.
template <class T> struct RoundSums {
  using Sum = ExactSum<T>;

  const Sum* sums;
  T* out;

  SEQ_FN void operator()(i64 at) const {
    const u64 signs = sums[at].infinities;
    out[at] = rounded<T>(!signs ? finite(sums[at]) : signs == Sum::POSITIVE ? INFINITY : signs == Sum::NEGATIVE ? -INFINITY : NAN);
  }

  SEQ_FN static f64 finite(Sum sum) {
    const bool is_negative = sum.words[Sum::WORDS - 1] >> 63;
    bool carries = true;
    for (u64& word : sum.words) {
      if (is_negative) word = ~word + carries, carries &= word == 0;
    }
    int top = Sum::WORDS - 1;
    while (top > 1 && !sum.words[top]) --top;
    // The leading bits are kept, the last of them set if any below is, so that only the final conversion rounds.
    constexpr int KEPT_BITS = sizeof(T) == 8 ? 64 : 53;
    const u64 high = sum.words[top], low = sum.words[top - 1];
    const int cut = greater((high ? 128 - __builtin_clzll(high) : 64 - __builtin_clzll(low | 1)) - KEPT_BITS, 0);
    const auto leading = static_cast<unsigned __int128>(high) << 64 | low;
    bool has_more = leading >> cut << cut != leading;
    for (int word = 0; word < top - 1; ++word) has_more |= sum.words[word] != 0;
    const f64 size = std::ldexp(f64(u64(leading >> cut) | has_more), 64 * (top - 1) + cut + Sum::LOWEST_EXPONENT);
    return is_negative ? -size : size;
  }
};

#define SEQ_JOIN_SUMS(T) SEQ_KERNEL(ForEach<JoinSums<T>>)
SEQ_FOR_EACH_NUMBER(SEQ_JOIN_SUMS)
SEQ_KERNEL(ForEach<RoundSums<f16>>) SEQ_KERNEL(ForEach<RoundSums<f32>>) SEQ_KERNEL(ForEach<RoundSums<f64>>)

}  // namespace
}  // namespace seq
