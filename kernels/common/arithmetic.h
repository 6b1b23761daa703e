// The operations of an expression, each defined once for both devices.
//
// Every value is a 64-bit word: an integer or a bool as itself, and a float as the bits of a float64. No operation can
// trap. What must be refused, such as an overflow, is found by other operations that Python puts beside it.
#pragma once

#include "common/numbers.h"

namespace seq {

#ifdef __CUDACC__
#define SEQ_MATH(name) name
SEQ_FN u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }
#else
#define SEQ_MATH(name) __builtin_##name
SEQ_FN u64 high_product(u64 a, u64 b) { return u64(static_cast<unsigned __int128>(a) * b >> 64); }
#endif

SEQ_FN f64 real(i64 word) { return bit_cast<f64>(word); }
SEQ_FN i64 word(f64 value) { return bit_cast<i64>(value); }

template <class T> SEQ_FN i64 to_word(T value) {
  if constexpr (IS_FLOAT<T>) return word(f64(value));
  else return i64(value);
}
template <class T> SEQ_FN T from_word(i64 value) {
  if constexpr (IS_FLOAT<T>) return rounded<T>(real(value));
  else return T(value);
}

SEQ_FN i64 floor_divide(i64 a, i64 b) { return b == 0 || b == -1 ? i64(u64(a) * b) : a / b - (a % b != 0 && (a ^ b) < 0); }
SEQ_FN i64 modulo(i64 a, i64 b) { return b == 0 || b == -1 ? 0 : a % b + (a % b != 0 && (a ^ b) < 0 ? b : 0); }

// As in Python: the remainder has the divisor's sign, and the quotient agrees with it.
SEQ_FN f64 real_modulo(f64 a, f64 b) {
  f64 rest = SEQ_MATH(fmod)(a, b);
  return rest == 0 ? SEQ_MATH(copysign)(0.0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}
SEQ_FN f64 real_floor_divide(f64 a, f64 b) {
  f64 rest = SEQ_MATH(fmod)(a, b), quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
  if (b == 0 || quotient == 0) return b == 0 ? a / b : SEQ_MATH(copysign)(0.0, a / b);
  f64 whole = SEQ_MATH(floor)(quotient);
  return whole + (quotient - whole > 0.5);
}

// SplitMix64: the `count`-th number of the sequence that starts from `key`.
SEQ_FN u64 random_word(u64 key, u64 count) {
  u64 bits = key + (count + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
  return bits ^ bits >> 31;
}

// Names that end in U take their words as unsigned, and those that end in F as floats.
#define SEQ_FOR_EACH_OPERATION(X)                                                                        \
  X(Add, u64(a) + u64(b))                                                                                \
  X(Subtract, u64(a) - u64(b))                                                                           \
  X(Multiply, u64(a) * u64(b))                                                                           \
  X(HighProduct, high_product(a, b) - (a < 0 ? u64(b) : 0) - (b < 0 ? u64(a) : 0))                       \
  X(HighProductU, high_product(a, b))                                                                    \
  X(FloorDivide, floor_divide(a, b))                                                                     \
  X(FloorDivideU, b ? u64(a) / u64(b) : 0)                                                               \
  X(Modulo, modulo(a, b))                                                                                \
  X(ModuloU, b ? u64(a) % u64(b) : 0)                                                                    \
  X(Sign, a >> 63)                                                                                       \
  X(Equal, a == b)                                                                                       \
  X(Less, a < b)                                                                                         \
  X(LessU, u64(a) < u64(b))                                                                              \
  X(And, (a != 0) & (b != 0))                                                                            \
  X(Or, (a | b) != 0)                                                                                    \
  X(Not, a == 0)                                                                                         \
  X(Choose, a ? b : c)                                                                                   \
  X(OuterNull, lesser(u64(a) - 1, u64(b) - 1) + 1)                                                       \
  X(Random, random_word(a, b))                                                                           \
  X(AddF, word(real(a) + real(b)))                                                                       \
  X(SubtractF, word(real(a) - real(b)))                                                                  \
  X(MultiplyF, word(real(a) * real(b)))                                                                  \
  X(DivideF, word(real(a) / real(b)))                                                                    \
  X(FloorDivideF, word(real_floor_divide(real(a), real(b))))                                             \
  X(ModuloF, word(real_modulo(real(a), real(b))))                                                        \
  X(NegateF, a ^ ~I64_MAX)                                                                               \
  X(AbsoluteF, a & I64_MAX)                                                                              \
  X(TruncateF, word(SEQ_MATH(trunc)(real(a))))                                                           \
  X(EqualF, real(a) == real(b))                                                                          \
  X(LessF, real(a) < real(b))                                                                            \
  X(ToFloat16F, to_word(f16(real(a))))                                                                   \
  X(ToFloat32F, to_word(f32(real(a))))                                                                   \
  X(ToFloat32, to_word(f32(a)))                                                                          \
  X(ToFloat32U, to_word(f32(u64(a))))                                                                    \
  X(ToFloat64, word(f64(a)))                                                                             \
  X(ToFloat64U, word(f64(u64(a))))                                                                       \
  X(ToIntegerF, real(a) < 0 ? (real(a) >= -0x1p63 ? u64(i64(real(a))) : 0) : real(a) < 0x1p64 ? u64(real(a)) : 0)

namespace operation {
#define SEQ_DEFINE(Name, ...) \
  SEQ_FN i64 Name(i64 a, [[maybe_unused]] i64 b = 0, [[maybe_unused]] i64 c = 0) { return i64(__VA_ARGS__); }
SEQ_FOR_EACH_OPERATION(SEQ_DEFINE)
#undef SEQ_DEFINE
}  // namespace operation

// A formula's other instructions, which seqtool/compute/instructions.py describes.
#define SEQ_FOR_EACH_PRIMITIVE(X) X(Constant) X(Argument) X(Item) X(Row) X(Load) X(Store) X(Check) X(LoadItem) X(Spread)

// A formula reports the lowest item, then its earliest check.
constexpr int CHECK_BITS = 12;

}  // namespace seq
