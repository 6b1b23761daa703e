// Every operator's kernel. They are templates, so only the one that is launched gets compiled.
#pragma once

#include "common/pieces.h"
#include "common/rows.h"
#include "common/sample.h"
#include "common/stack.h"
#include "cuda/copy.cuh"
#include "cuda/compact.cuh"
#include "cuda/densify.cuh"
#include "cuda/end_sums.cuh"
#include "cuda/gather.cuh"
#include "cuda/measure.cuh"
#include "cuda/move_even.cuh"
#include "cuda/move_short.cuh"
#include "cuda/positions.cuh"
#include "cuda/reduce.cuh"
#include "cuda/selection.cuh"
#include "cuda/sort.cuh"
