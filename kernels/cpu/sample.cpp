#include "common/sample.h"

#include "cpu/registry.h"

namespace seq {

SEQ_KERNEL(ForEach<Sample<u8>>)
SEQ_KERNEL(ForEach<Sample<u16>>)
SEQ_KERNEL(ForEach<Sample<u32>>)
SEQ_KERNEL(ForEach<Sample<u64>>)
SEQ_EXPORT(SAMPLE_SLOTS)

}  // namespace seq
