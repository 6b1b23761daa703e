// What the mathematical functions are built from: steps that IEEE 754 rounds one way only, so that both devices get
// the same bits. No function of libm or CUDA is used whose result is left to the implementation.
//
// The functions choose between results and do not branch, so that the CPU's compiler vectorises them.
#pragma once

#include "common/numbers.h"

namespace seq::maths {

#define SEQ_EXACT(name, builtin)                                      \
  SEQ_FN f32 name(f32 x) { return SEQ_MATH(builtin##f)(x); }          \
  SEQ_FN f64 name(f64 x) { return SEQ_MATH(builtin)(x); }
SEQ_EXACT(magnitude, fabs) SEQ_EXACT(square_root, sqrt) SEQ_EXACT(truncated, trunc)
#undef SEQ_EXACT
SEQ_FN f32 with_sign(f32 size, f32 sign) { return SEQ_MATH(copysignf)(size, sign); }
SEQ_FN f64 with_sign(f64 size, f64 sign) { return SEQ_MATH(copysign)(size, sign); }
// a * b + c, rounded once. A CPU without the instruction gets the same from its C library.
SEQ_FN f32 fused(f32 a, f32 b, f32 c) { return SEQ_MATH(fmaf)(a, b, c); }
SEQ_FN f64 fused(f64 a, f64 b, f64 c) { return SEQ_MATH(fma)(a, b, c); }

template <class T> constexpr bool IS_DOUBLE = sizeof(T) == 8;
template <class T> using Bits = typename Either<IS_DOUBLE<T>, u64, u32>::Type;
template <class T> constexpr int FRACTION_BITS = IS_DOUBLE<T> ? 52 : 23;
template <class T> constexpr int BIAS = IS_DOUBLE<T> ? 1023 : 127;
// Adding this rounds a small number to an integer, which then lies in the sum's lowest bits.
template <class T> constexpr T ROUNDER = IS_DOUBLE<T> ? 0x1.8p52 : 0x1.8p23;

template <class T> SEQ_FN T infinity() { return bit_cast<T>(Bits<T>(2 * BIAS<T> + 1) << FRACTION_BITS<T>); }
template <class T> SEQ_FN T nearest_to_product(T a, T b) { return fused(a, b, ROUNDER<T>) - ROUNDER<T>; }
// For a whole exponent of the normal range.
template <class T> SEQ_FN T two_to_the(T exponent) {
  return bit_cast<T>((bit_cast<Bits<T>>(exponent + ROUNDER<T>) + BIAS<T>) << FRACTION_BITS<T>);
}

// The number high + low, which has about twice the digits of T.
template <class T> struct Pair {
  T high, low;
};

template <class T> SEQ_FN Pair<T> constant(f64 high, f64 low) { return {T(high), T(high - f64(T(high)) + low)}; }
template <class T> SEQ_FN Pair<T> ln_2() { return constant<T>(0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56); }
template <class T> SEQ_FN Pair<T> log2_e() { return constant<T>(0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56); }
template <class T> SEQ_FN Pair<T> log10_2() { return constant<T>(0x1.34413509f79ffp-2, -0x1.9dc1da994fd21p-59); }
template <class T> SEQ_FN Pair<T> log10_e() { return constant<T>(0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57); }
SEQ_FN Pair<f64> half_pi() { return {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54}; }

// The exact sum, if `large` is 0 or no smaller than `small`.
template <class T> SEQ_FN Pair<T> ordered_sum(T large, T small) {
  T high = large + small;
  return {high, small - (high - large)};
}
template <class T> SEQ_FN Pair<T> exact_sum(T a, T b) {
  T high = a + b, of_b = high - a;
  return {high, (a - (high - of_b)) + (b - of_b)};
}
template <class T> SEQ_FN Pair<T> exact_product(T a, T b) { return {a * b, fused(a, b, -(a * b))}; }

// `small` must be as for ordered_sum.
template <class T> SEQ_FN Pair<T> plus(Pair<T> large, Pair<T> small) {
  Pair<T> sum = ordered_sum(large.high, small.high);
  return ordered_sum(sum.high, sum.low + (large.low + small.low));
}
template <class T> SEQ_FN Pair<T> times(Pair<T> a, Pair<T> b) {
  Pair<T> product = exact_product(a.high, b.high);
  return {product.high, fused(a.high, b.low, fused(a.low, b.high, product.low))};
}
template <class T> SEQ_FN Pair<T> over(Pair<T> a, Pair<T> b) {
  T inverse = 1 / b.high, high = a.high * inverse;
  return {high, fused(-high, b.low, fused(-high, b.high, a.high) + a.low) * inverse};
}

SEQ_FN constexpr f64 factorial(int n) {
  f64 product = 1;
  for (int factor = 2; factor <= n; ++factor) product *= factor;
  return product;
}

// The sum of Series::term(k) * x^(k - FIRST), for k from FIRST to LAST.
template <class Series, int FIRST, int LAST, class T> SEQ_FN T series(T x) {
  constexpr T COEFFICIENT = T(Series::term(FIRST));
  if constexpr (FIRST == LAST) return COEFFICIENT;
  else return fused(series<Series, FIRST + 1, LAST>(x), x, COEFFICIENT);
}

}  // namespace seq::maths
