#include "common/gradients.h"

#include "cpu/registry.h"

namespace seq {

// What SumBySource gives, in the same order and so with the same bits. One thread needs no sort for it.
template <class T> struct ScatterAdd {
  i64 grain;
  i64 moved;
  const i64* sources;
  const T* gradient;
  i64 count;    // of the input's grains
  f64* totals;  // zeroed
  T* out;

  SEQ_WIDE_VECTORS void run() const {
    const ScatterAdd it = *this;
    for (i64 at = 0; at < it.moved; ++at) {
      if (u64(it.sources[at]) >= u64(it.count)) continue;
      f64* total = it.totals + it.sources[at] * it.grain;
      for (i64 element = 0; element < it.grain; ++element) total[element] += f64(it.gradient[at * it.grain + element]);
    }
    for (i64 item = 0; item < it.count * it.grain; ++item) it.out[item] = rounded<T>(it.totals[item]);
  }
};

#define SEQ_TRACING(Bits) SEQ_KERNEL(ForEach<NumberGrains<Bits>>) SEQ_KERNEL(ForEach<FindSources<Bits>>)
#define SEQ_BACKWARD(T) SEQ_KERNEL(ScatterAdd<T>) SEQ_KERNEL(ForEach<SpreadSums<T>>)
SEQ_TRACING(u16) SEQ_TRACING(u32) SEQ_TRACING(u64)
SEQ_BACKWARD(bf16) SEQ_BACKWARD(f16) SEQ_BACKWARD(f32) SEQ_BACKWARD(f64)
SEQ_KERNEL(ForEach<FindSums>)

}  // namespace seq
