// Element types, and sums that are exact for integers and float64 for floats.
#pragma once

#include "common/base.h"

namespace seq {

using f32 = float;
using f64 = double;

template <bool FIRST, class A, class B> struct Either { using Type = A; };
template <class A, class B> struct Either<false, A, B> { using Type = B; };

#ifdef __CUDACC__
#define SEQ_MATH(name) name
SEQ_FN u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }
#else
#define SEQ_MATH(name) __builtin_##name
SEQ_FN u64 high_product(u64 a, u64 b) { return u64(static_cast<unsigned __int128>(a) * b >> 64); }
#endif

template <class To, class From> SEQ_FN To bit_cast(From value) {
  To bits;
#ifdef __CUDACC__
  memcpy(&bits, &value, sizeof bits);
#else
  __builtin_memcpy(&bits, &value, sizeof bits);
#endif
  return bits;
}

// IEEE binary16. It is only stored and converted; arithmetic happens in a wider type.
struct f16 {
  u16 bits;

  f16() = default;

#ifdef __CUDACC__
  SEQ_FN explicit f16(f64 value) { asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value)); }
  SEQ_FN explicit f16(f32 value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  SEQ_FN operator f32() const {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
#else
  SEQ_FN explicit f16(f64 value) {
    f64 size = lesser(__builtin_fabs(value), 65536.0);
    u64 exponent = bit_cast<u64>(greater(size, 0x1p-14)) >> 52;
    // Beside a number 2^42 times as large, just the significand is left, rounded. If it becomes 2048, it carries.
    u64 significand = bit_cast<u64>(size + bit_cast<f64>((exponent + 42) << 52));
    u64 finite = ((exponent - (1023 - 14)) << 10) + significand;
    bits = u16((value != value ? 0x7e00 : finite) | (bit_cast<u64>(value) >> 48 & 0x8000));
  }
  SEQ_FN operator f32() const {
    u32 size = u32(bits & 0x7fff) << 13;
    size = size >= 0x7c00u << 13 ? size | 0x7f800000 : bit_cast<u32>(bit_cast<f32>(size) * 0x1p112f);
    return bit_cast<f32>(size | u32(bits & 0x8000) << 16);
  }
#endif
};

template <class T> constexpr bool IS_FLOAT = false;
template <> inline constexpr bool IS_FLOAT<f16> = true;
template <> inline constexpr bool IS_FLOAT<f32> = true;
template <> inline constexpr bool IS_FLOAT<f64> = true;

template <class T> SEQ_FN T quiet_nan() {
  if constexpr (sizeof(T) == 2) return bit_cast<T>(u16(0x7e00));
  else if constexpr (sizeof(T) == 4) return bit_cast<T>(0x7fc00000u);
  else return bit_cast<T>(0x7ff8ULL << 48);
}

// The devices give a computed NaN different bits, so it gets NumPy's.
template <class T> SEQ_FN T rounded(f64 value) { return value == value ? T(value) : quiet_nan<T>(); }

// A 128-bit integer, which no sum of 64-bit integers can overflow.
struct Wide {
  u64 low;
  i64 high;

  template <class T> SEQ_FN static Wide of(T value) { return {u64(value), value > 0 || value == 0 ? 0 : -1}; }
  SEQ_FN Wide operator+(Wide other) const { return {low + other.low, high + other.high + (low + other.low < low)}; }
  template <class T> SEQ_FN bool fits() const { return of(T(low)).low == low && of(T(low)).high == high; }
};

template <class T, bool = IS_FLOAT<T>> struct Total {
  Wide sum;

  SEQ_FN static Total zero() { return {{0, 0}}; }
  SEQ_FN static Total of(T value) { return {Wide::of(value)}; }
  SEQ_FN Total operator+(Total other) const { return {sum + other.sum}; }
  SEQ_FN bool fits() const { return sum.template fits<T>(); }
  SEQ_FN T value() const { return T(sum.low); }
};

template <class T> struct Total<T, true> {
  f64 sum;

  SEQ_FN static Total zero() { return {-0.0}; }
  SEQ_FN static Total of(T value) { return {f64(value)}; }
  SEQ_FN Total operator+(Total other) const { return {sum + other.sum}; }
  SEQ_FN bool fits() const { return true; }
  SEQ_FN T value() const { return rounded<T>(sum); }
};

#define SEQ_FOR_EACH_INTEGER(X) X(i8) X(i16) X(i32) X(i64) X(u8) X(u16) X(u32) X(u64)
#define SEQ_FOR_EACH_NUMBER(X) SEQ_FOR_EACH_INTEGER(X) X(f16) X(f32) X(f64)
#define SEQ_FOR_EACH_WIDTH(X) X(u8) X(u16) X(u32) X(u64)

}  // namespace seq
