// Lays one column's elements at every `stride`-th place of a stack. Each functor is called once for each element.
#pragma once

#include "common/base.h"

namespace seq {

template <class Bits> struct Interleave {
  const Bits* values;
  i64 place;
  i64 stride;
  Bits* out;

  SEQ_FN void operator()(i64 at) const { out[at * stride + place] = values[at]; }
};

// A null hides only its own column's elements, so all lie at one `depth`.
struct InterleaveNulls {
  const u8* nulls;
  i64 depth;
  i64 place;
  i64 stride;
  u8* out;

  SEQ_FN void operator()(i64 at) const { out[at * stride + place] = nulls[at] ? u8(depth) : 0; }
};

}  // namespace seq
