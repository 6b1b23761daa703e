// The operators that only move cells, each defined once for both devices.
//
// An operator is a function from a row's length n and two numbers, a and b, to the layout of the row that it makes.
// CUTS is the most runs that it can add to a row. Python checks constant counts against MAX_ROW_CELLS; a number from
// a column can be anything.
#pragma once

#include "common/base.h"

namespace seq {

// The new row is: `before` fills, source [start, start + count), source [0, wrapped), `after` fills.
struct Layout {
  i32 before, start, count, wrapped, after;
  bool reversed;  // the cells of [start, start + count) come last first
  bool valid;     // false if the operator refuses the row

  SEQ_FN i64 length() const { return i64(before) + count + wrapped + after; }
};

SEQ_FN Layout cells(i32 start, i32 count, bool valid = true) { return {0, start, count, 0, 0, false, valid}; }
SEQ_FN Layout framed(i32 before, i32 start, i32 count, i32 after) { return {before, start, count, 0, after, false, true}; }
SEQ_FN i32 within(i64 value, i32 n) { return i32(clamp<i64>(value, 0, n)); }
// Keeps positions [low, high) where they are, and overwrites the others.
SEQ_FN Layout keep_between(i32 n, i32 low, i32 high) { return framed(low, low, high - low, n - high); }
SEQ_FN i64 saturating_add(i64 a, i64 b) {
  return b > 0 ? (a > I64_MAX - b ? I64_MAX : a + b) : (a < -I64_MAX - b ? -I64_MAX : a + b);
}

#define SEQ_OP(Name, cuts)                    \
  struct Name {                               \
    static constexpr int CUTS = cuts;         \
    SEQ_FN static Layout of(i32, i64, i64);   \
  };                                          \
  SEQ_FN Layout Name::of([[maybe_unused]] i32 n, [[maybe_unused]] i64 a, [[maybe_unused]] i64 b)

// Refuses a row whose length is outside [a, b].
SEQ_OP(Require, 0) { return cells(0, n, a <= n && n <= b); }

// At most a cells from one end. With b set, the row must have that many.
SEQ_OP(First, 0) { return cells(0, within(a, n), a >= 0 && (!b || a <= n)); }
SEQ_OP(Last, 0) { return cells(n - within(a, n), within(a, n), a >= 0 && (!b || a <= n)); }

// Python's row[a:b].
SEQ_OP(Range, 0) {
  i32 start = within(a < 0 ? a + n : a, n), stop = within(b < 0 ? b + n : b, n);
  return cells(start, greater(stop - start, 0));
}

// Removes a cells from the start and b from the end.
SEQ_OP(Trim, 0) { return cells(i32(a), i32(n - a - b), a + b <= n); }

SEQ_OP(Prepend, 1) { return framed(i32(a), 0, n, 0); }
SEQ_OP(Append, 1) { return framed(0, 0, n, i32(a)); }

// How many fills bring a row to at least `least` cells, and then to a multiple of `multiple`.
SEQ_FN i32 shortfall(i32 n, i64 least, i64 multiple) {
  u32 length = greater(u32(n), u32(least));
  if (multiple > 1) length += (u32(multiple) - length % u32(multiple)) % u32(multiple);
  return i32(length - u32(n));
}
SEQ_OP(FillLeft, 1) { return framed(shortfall(n, a, b), 0, n, 0); }
SEQ_OP(FillRight, 1) { return framed(0, 0, n, shortfall(n, a, b)); }

SEQ_OP(Reverse, 0) { return {0, 0, n, 0, 0, true, true}; }

// Moves position p to (p + a) mod n, or to (p - a) mod n with b set. I64_MAX may stand for a larger uint64.
SEQ_OP(Rotate, 1) {
  u64 size = a < 0 ? -u64(a) : u64(a);
  i32 by = size < u64(n) ? i32(size) : n == 0 ? 0 : size >> 32 ? i32(size % u64(n)) : i32(u32(size) % u32(n));
  i32 to_front = (a < 0) != bool(b) ? n - by : by;
  return {0, n - to_front, to_front, n - to_front, 0, false, a != I64_MAX};
}

// The same without wrapping.
SEQ_OP(Shift, 1) {
  i32 by = i32(clamp<i64>(a, -n, n)) * (b ? -1 : 1);
  i32 right = greater(by, 0), left = greater(-by, 0);
  return framed(right, left, n - right - left, left);
}

// Masks. They keep j < a + b, j >= a + b, and |j - a| <= b.
SEQ_OP(KeepBefore, 1) { return keep_between(n, 0, within(saturating_add(a, b), n)); }
SEQ_OP(KeepFrom, 1) { return keep_between(n, within(saturating_add(a, b), n), n); }
SEQ_OP(KeepAround, 2) {
  return keep_between(n, within(saturating_add(a, -b), n), within(saturating_add(saturating_add(a, b), 1), n));
}

// Only these may set `wrapped`.
template <class Op> constexpr bool WRAPS = false;
template <> inline constexpr bool WRAPS<Rotate> = true;

#define SEQ_FOR_EACH_OP(X)                                                                                     \
  X(Require) X(First) X(Last) X(Range) X(Trim) X(Prepend) X(Append) X(FillLeft) X(FillRight) X(Reverse) X(Rotate) \
  X(Shift) X(KeepBefore) X(KeepFrom) X(KeepAround)

}  // namespace seq
