// A plain copy between buffers that do not overlap, and are both aligned to UNIT bytes.
#pragma once

#include "cuda/block.cuh"

namespace seq {

template <int UNIT> struct CopyUnits {
  const typename UnitOf<UNIT>::Type* source;
  typename UnitOf<UNIT>::Type* out;

  SEQ_FN void operator()(i64 unit) const { out[unit] = __ldg(source + unit); }
};

}  // namespace seq
