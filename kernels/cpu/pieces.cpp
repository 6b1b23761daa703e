#include "common/pieces.h"

#include "cpu/registry.h"

namespace seq {

SEQ_KERNEL(ForEach<CountPieces>)
SEQ_KERNEL(ForEach<CutRows>)
SEQ_KERNEL(ForEach<CountUpTo>)
SEQ_KERNEL(ForEach<FindEdge>)
SEQ_KERNEL(ForEach<PreparePositions>)
SEQ_KERNEL(ForEach<JoinRows>)

}  // namespace seq
