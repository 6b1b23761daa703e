#include "common/stack.h"

#include "cpu/registry.h"

namespace seq {

SEQ_KERNEL(ForEach<Interleave<u8>>)
SEQ_KERNEL(ForEach<Interleave<u16>>)
SEQ_KERNEL(ForEach<Interleave<u32>>)
SEQ_KERNEL(ForEach<Interleave<u64>>)
SEQ_KERNEL(ForEach<InterleaveNulls>)

}  // namespace seq
