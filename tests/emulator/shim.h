// CUDA's built-ins for g++. Like NVRTC, it offers no standard header.
#pragma once

#include "runtime.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Nothing else lies in a kernel's .bss, so all of that is poisoned before each block.
#define __shared__ static

struct __align__(8) uint2 { unsigned x, y; };
struct __align__(16) uint4 { unsigned x, y, z, w; };
constexpr dim3 blockDim{256, 1, 1};
constexpr int warpSize = 32;
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

namespace emulator {

template <class T> struct Same { using Type = T; };
inline int lane() { return threadIdx.x % 32; }

template <class T> Word to_word(T value) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  Word word = 0;
  return __builtin_memcpy(&word, &value, sizeof value), word;
}

// A source beyond the lane's own part of the warp stands for the lane itself.
template <class T> T shuffle(unsigned mask, T value, int source, int width) {
  Word word = emulator_meet(SHUFFLE, mask, to_word(value), (source & -width) == (lane() & -width) ? source : lane());
  return __builtin_memcpy(&value, &word, sizeof value), value;
}

template <class Part, class Compare> unsigned compare_parts(unsigned a, unsigned b, Compare compare) {
  unsigned result = 0, bits = 8 * sizeof(Part);
  for (unsigned at = 0; at < 32; at += bits) result |= compare(Part(a >> at), Part(b >> at)) ? ((1u << bits) - 1) << at : 0;
  return result;
}

template <class Kernel> void call(void (*entry)(Kernel), const void* fields) { entry(*static_cast<const Kernel*>(fields)); }

}  // namespace emulator

inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __syncthreads(int line = __builtin_LINE()) { emulator_meet(emulator::BARRIER, ~0u, 0, line); }
inline void __syncwarp(unsigned mask = ~0u) { emulator_meet(emulator::SYNC_WARP, mask, 0); }
inline unsigned __activemask() { return emulator_meet(emulator::ACTIVE, ~0u, 0); }
inline unsigned __ballot_sync(unsigned mask, int holds) { return emulator_meet(emulator::BALLOT, mask, holds != 0); }
inline int __any_sync(unsigned mask, int holds) { return __ballot_sync(mask, holds) != 0; }
inline int __all_sync(unsigned mask, int holds) { return __ballot_sync(mask, !holds) == 0; }
template <class T> unsigned __match_any_sync(unsigned mask, T value) {
  return emulator_meet(emulator::MATCH, mask, emulator::to_word(+value));
}

#define EMULATE_SHUFFLE(name, source) \
  template <class T> auto name(unsigned mask, T value, int by, int width = 32) { return emulator::shuffle(mask, +value, source, width); }
EMULATE_SHUFFLE(__shfl_sync, (emulator::lane() & -width) | (by & (width - 1)))
EMULATE_SHUFFLE(__shfl_up_sync, emulator::lane() - (by & 31))
EMULATE_SHUFFLE(__shfl_down_sync, emulator::lane() + (by & 31))
// Unlike the others, this one may read from an earlier part of the warp.
template <class T> auto __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  int own = emulator::lane(), source = own ^ (bits & 31);
  return emulator::shuffle(mask, +value, source > (own | (width - 1)) ? own : source, 32);
}

#define EMULATE_REDUCE(T, name, CALL) \
  inline T __reduce_##name##_sync(unsigned mask, T value) { return emulator_meet(emulator::CALL, mask, value); }
EMULATE_REDUCE(int, add, ADD) EMULATE_REDUCE(int, min, MIN) EMULATE_REDUCE(int, max, MAX)
EMULATE_REDUCE(unsigned, add, ADD) EMULATE_REDUCE(unsigned, min, MIN) EMULATE_REDUCE(unsigned, max, MAX)
EMULATE_REDUCE(unsigned, and, AND) EMULATE_REDUCE(unsigned, or, OR) EMULATE_REDUCE(unsigned, xor, XOR)

// A fiber is never interrupted, so plain code is atomic.
#define EMULATE_ATOMIC(name, next) \
  template <class T> T atomic##name(T* at, typename emulator::Same<T>::Type value) { T old = *at; return *at = next, old; }
EMULATE_ATOMIC(Add, old + value) EMULATE_ATOMIC(Sub, old - value) EMULATE_ATOMIC(Exch, value)
EMULATE_ATOMIC(Max, old < value ? value : old) EMULATE_ATOMIC(Min, value < old ? value : old)
EMULATE_ATOMIC(Or, old | value) EMULATE_ATOMIC(And, old & value) EMULATE_ATOMIC(Xor, old ^ value)
template <class T> T atomicCAS(T* at, typename emulator::Same<T>::Type expected, typename emulator::Same<T>::Type value) {
  return atomicExch(at, *at == expected ? value : *at);
}

template <class T> T __ldg(const T* at) { return *at; }
template <class T> T __ldcs(const T* at) { return *at; }
template <class T> void __stcs(T* at, typename emulator::Same<T>::Type value) { *at = value; }

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(emulator::Word bits) { return __builtin_popcountll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return (emulator::Word(high) << 32 | low) << by % 32 >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return (emulator::Word(high) << 32 | low) >> by % 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return emulator::Word(a) * b >> 32; }
inline emulator::Word __umul64hi(emulator::Word a, emulator::Word b) { return (unsigned __int128)a * b >> 64; }
inline unsigned __brev(unsigned bits) {
  unsigned result = 0;
  for (int at = 0; at < 32; ++at) result |= (bits >> at & 1) << (31 - at);
  return result;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned order) {
  unsigned result = 0;
  for (int at = 0; at < 4; ++at) result |= (__funnelshift_r(order >> 4 * at & 4 ? high : low, 0, (order >> 4 * at) * 8) & 255) << 8 * at;
  return result;
}

#define EMULATE_DOT(T, Part) \
  inline T __dp4a(T a, T b, T sum) { for (int at = 0; at < 32; at += 8) sum += Part(a >> at) * Part(b >> at); return sum; }
EMULATE_DOT(int, (signed char)) EMULATE_DOT(unsigned, (unsigned char))

// Templates, so that a kernel that does not use them does not wait for them to compile.
#define EMULATE_COMPARE_AS(name, Type, op)                                       \
  template <class Part = Type> unsigned __vcmp##name(unsigned a, unsigned b) {   \
    return emulator::compare_parts<Part>(a, b, [](Part x, Part y) { return x op y; }); \
  }
#define EMULATE_COMPARE(name, sign, op) EMULATE_COMPARE_AS(name##4, sign char, op) EMULATE_COMPARE_AS(name##2, sign short, op)
#define EMULATE_ORDER(name, op) EMULATE_COMPARE(name##s, signed, op) EMULATE_COMPARE(name##u, unsigned, op)
EMULATE_COMPARE(eq, unsigned, ==) EMULATE_COMPARE(ne, unsigned, !=)
EMULATE_ORDER(lt, <) EMULATE_ORDER(le, <=) EMULATE_ORDER(gt, >) EMULATE_ORDER(ge, >=)
