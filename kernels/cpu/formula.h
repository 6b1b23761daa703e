// The instructions that only the CPU's interpreter has. seqtool/compute/float32_lanes.py describes them.
#pragma once

#define SEQ_FOR_EACH_FLOAT32_PRIMITIVE(X) \
  X(Narrow) X(Widen) X(LoadItem32) X(Store32) X(Spread32) X(Add32) X(Subtract32) X(Multiply32) X(Divide32)
