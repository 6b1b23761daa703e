// Angles and lengths. They are worked out in float64, with fewer terms where the type T is float32.
#pragma once

#include "common/maths/precision.h"

#ifdef __CUDACC__
#define SEQ_RARE __device__ __noinline__ inline
#else
#define SEQ_RARE __attribute__((noinline)) inline
#endif

namespace seq::maths {

// Each is in powers of x^2: sin(x) / x, cos(x) and arctan(x) / x.
struct SinSeries {
  SEQ_FN static constexpr f64 term(int k) { return (k % 2 ? -1 : 1) / factorial(2 * k + 1); }
};
struct CosSeries {
  SEQ_FN static constexpr f64 term(int k) { return (k % 2 ? -1 : 1) / factorial(2 * k); }
};
struct ArctanSeries {
  SEQ_FN static constexpr f64 term(int k) { return (k % 2 ? -1.0 : 1.0) / (2 * k + 1); }
};

// quarters * pi / 2 + rest, where the rest is within about pi / 4. Only the two low bits of `quarters` count.
struct Angle {
  u64 quarters;
  Pair<f64> rest;
};

SEQ_FN bool is_huge_angle(f64 x) { return (magnitude(x) > 0x1p40) & (magnitude(x) < infinity<f64>()); }

// Payne and Hanek's reduction: multiplies by just those bits of 2 / pi that neither give whole turns nor vanish.
SEQ_RARE Angle huge_angle(f64 x) {
  // The first word is the integer part.
  static const u64 TWO_OVER_PI[] = {
      0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
      0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
      0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
      0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
  };
  u64 bits = bit_cast<u64>(magnitude(x)), significand = bits % (1ULL << 52) + (1ULL << 52);
  int first_bit = int(bits >> 52) - 1075 + 62, shift = first_bit % 64;
  const u64* words = TWO_OVER_PI + first_bit / 64;
  auto window = [&](int at) { return words[at] << shift | words[at + 1] >> 1 >> (63 - shift); };
  u64 bottom = significand * window(2), carried = high_product(significand, window(2));
  u64 middle = significand * window(1) + carried;
  u64 top = significand * window(0) + high_product(significand, window(1)) + (middle < carried);
  // Below the two bits of the quarters lies a signed fraction, which is taken in three exact parts.
  u64 quarters = (top + (1ULL << 61)) >> 62, high = top << 2 | middle >> 62, low = middle << 2 | bottom >> 62;
  Pair<f64> fraction = exact_sum(f64(i64(high) >> 11) * 0x1p-53, f64((high & 0x7ff) << 42 | low >> 22) * 0x1p-106);
  Pair<f64> rest = times(exact_sum(fraction.high, fraction.low + f64(low & 0x3fffff) * 0x1p-128), half_pi());
  return x < 0 ? Angle{-quarters, {-rest.high, -rest.low}} : Angle{quarters, rest};
}

// Without MAY_BE_HUGE there is no branch, and a huge angle gives nonsense.
template <class T, bool MAY_BE_HUGE> SEQ_FN Angle angle_of(f64 x) {
  if (MAY_BE_HUGE && is_huge_angle(x)) return huge_angle(x);
  constexpr f64 HALF_PI_THIRD_PART = -0x1.f1976b7ed8fbcp-110;
  f64 shifted = fused(x, 0.63661977236758134, ROUNDER<f64>), quarters = shifted - ROUNDER<f64>;
  f64 rest = fused(-quarters, half_pi().high, x);
  if constexpr (!IS_DOUBLE<T>) return {bit_cast<u64>(shifted), {fused(-quarters, half_pi().low, rest), 0}};
  Pair<f64> second = exact_product(-quarters, half_pi().low), sum = exact_sum(rest, second.high);
  return {bit_cast<u64>(shifted), {sum.high, sum.low + fused(-quarters, HALF_PI_THIRD_PART, second.low)}};
}

// The sine of quarters * pi / 2 + rest.
template <class T> SEQ_FN Pair<f64> sine(u64 quarters, Pair<f64> rest) {
  f64 x = rest.high, square = x * x;
  Pair<f64> even, odd;
  if constexpr (IS_DOUBLE<T>) {
    even = ordered_sum(x, fused(x * square, series<SinSeries, 1, 8>(square), fused(-0.5 * square, rest.low, rest.low)));
    Pair<f64> parabola = ordered_sum(1.0, -0.5 * square);
    f64 lost = fused(x, rest.low, 0.5 * fused(x, x, -square));
    odd = ordered_sum(parabola.high, fused(square * square, series<CosSeries, 2, 8>(square), parabola.low - lost));
  } else {
    even = {x * series<SinSeries, 0, 4>(square), 0}, odd = {series<CosSeries, 0, 5>(square), 0};
  }
  f64 sign = quarters & 2 ? -1 : 1;
  return {sign * (quarters & 1 ? odd.high : even.high), sign * (quarters & 1 ? odd.low : even.low)};
}

template <bool MAY_BE_HUGE, class T> SEQ_FN T sin(T x) {
  Angle angle = angle_of<T, MAY_BE_HUGE>(x);
  T result = T(sine<T>(angle.quarters, angle.rest).high);
  return x == 0 ? x : result;
}

template <bool MAY_BE_HUGE, class T> SEQ_FN T cos(T x) {
  Angle angle = angle_of<T, MAY_BE_HUGE>(x);
  return T(sine<T>(angle.quarters + 1, angle.rest).high);
}

template <bool MAY_BE_HUGE, class T> SEQ_FN T tan(T x) {
  Angle angle = angle_of<T, MAY_BE_HUGE>(x);
  Pair<f64> above = sine<T>(angle.quarters, angle.rest), below = sine<T>(angle.quarters + 1, angle.rest);
  Pair<f64> ratio = over(above, below);
  T result = T(IS_DOUBLE<T> ? ratio.high + ratio.low : ratio.high);
  return x == 0 ? x : result;
}

// A power of two that brings a number to where its square neither overflows nor loses digits.
template <class T> SEQ_FN f64 safe_scale(f64 size) {
  return !IS_DOUBLE<T> ? 1 : size > 0x1p500 ? 0x1p-600 : size < 0x1p-450 ? 0x1p650 : 1;
}

template <class T> SEQ_FN T hypot(T x, T y) {
  f64 a = magnitude(x), b = magnitude(y), scale = safe_scale<T>(greater(a, b));
  T result = T(square_root(fused(a * scale, a * scale, b * scale * (b * scale))) / scale);
  return (magnitude(x) == infinity<T>()) | (magnitude(y) == infinity<T>()) ? infinity<T>() : result;
}

template <class T> SEQ_FN T arctan2(T y, T x) {
  f64 rise = magnitude(y), run = magnitude(x), small = lesser(rise, run), large = greater(rise, run);
  f64 scale = large > 0x1p1000 ? 0.25 : large < 0x1p-900 ? 0x1p200 : 1;
  bool is_edge = (large == 0) | (large == infinity<f64>());
  f64 at_edge = small == infinity<f64>() ? 1 : 0;
  small = is_edge ? at_edge : small * scale, large = is_edge ? 1 : large * scale;
  // The angle is measured from the nearest of the slopes 0, 1/2 and 1.
  bool is_flat = small < 0.3 * large, is_diagonal = small > 0.75 * large;
  f64 slope = is_flat ? 0 : is_diagonal ? 1 : 0.5;
  const Pair<f64> of_half{0x1.dac670561bb4fp-2, 0x1.a2b7f222f65e2p-56};
  f64 base = is_flat ? 0 : is_diagonal ? half_pi().high / 2 : of_half.high;
  f64 base_low = is_flat ? 0 : is_diagonal ? half_pi().low / 2 : of_half.low;
  f64 tangent = fused(-slope, large, small) / fused(slope, small, large), square = tangent * tangent;
  f64 bend = fused(tangent * square, series<ArctanSeries, 1, IS_DOUBLE<T> ? 14 : 6>(square), base_low);
  Pair<f64> angle = ordered_sum(base, tangent);
  // From the first octant to the half plane.
  f64 side = with_sign(1.0, f64(x)), quarters = rise > run ? 1 : 1 - side, direction = rise > run ? -side : side;
  Pair<f64> turned = ordered_sum(quarters * half_pi().high, direction * angle.high);
  f64 result = turned.high + fused(direction, angle.low + bend, fused(quarters, half_pi().low, turned.low));
  return (x != x) | (y != y) ? quiet_nan<T>() : with_sign(T(result), y);
}

}  // namespace seq::maths
