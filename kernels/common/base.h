// What every kernel needs, on both devices. No standard header is included, because NVRTC has none.
//
// A kernel is a struct whose fields are all 8 bytes wide. Python passes them in order, as one row of words.
// cpu/fields.h says how they are checked.
#pragma once

#ifdef __CUDACC__
#define SEQ_FN __device__ __forceinline__
#else
#define SEQ_FN inline __attribute__((always_inline))
#endif

namespace seq {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

constexpr i64 I64_MAX = 0x7fffffffffffffffLL;
constexpr i64 MAX_ROW_CELLS = 0x7fffffff;

template <class T> SEQ_FN constexpr T lesser(T a, T b) { return b < a ? b : a; }
template <class T> SEQ_FN constexpr T greater(T a, T b) { return a < b ? b : a; }
template <class T> SEQ_FN constexpr T clamp(T value, T low, T high) { return lesser(greater(value, low), high); }

SEQ_FN int count_bits(u32 bits) {
#ifdef __CUDACC__
  return __popc(bits);
#else
  return __builtin_popcount(bits);
#endif
}

// The lowest code that any thread reported. Zeroed memory means none, so it is stored inverted.
struct Fault {
  u64 inverted;

  SEQ_FN void report(u64 code) {
#ifdef __CUDACC__
    if (~code > *(volatile u64*)&inverted) atomicMax(&inverted, ~code);
#else
    inverted = greater(inverted, ~code);
#endif
  }
};

// An integer type's size in bytes, negative if it is signed. On the GPU it is a constant, and the switch folds away.
// A uint64 beyond int64 reads as I64_MAX, which is out of range for every index and length.
SEQ_FN i64 read_integer(const void* values, i64 kind, i64 at) {
  switch (kind) {
    case -1: return static_cast<const i8*>(values)[at];
    case -2: return static_cast<const i16*>(values)[at];
    case -4: return static_cast<const i32*>(values)[at];
    case -8: return static_cast<const i64*>(values)[at];
    case 1: return static_cast<const u8*>(values)[at];
    case 2: return static_cast<const u16*>(values)[at];
    case 4: return static_cast<const u32*>(values)[at];
    default: return lesser<u64>(static_cast<const u64*>(values)[at], I64_MAX);
  }
}

// The last of [low, high] for which `reached` holds. It must hold for `low`, and never again once it has failed.
template <class Index, class Reached> SEQ_FN Index last_where(Index low, Index high, Reached reached) {
  while (low < high) {
    Index middle = high - (high - low) / 2;
    if (reached(middle)) low = middle;
    else high = middle - 1;
  }
  return low;
}

}  // namespace seq
