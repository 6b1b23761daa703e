// What a kernel's library and the scheduler share.
#pragma once

struct dim3 { unsigned x, y, z; };

namespace emulator {

using Word = unsigned long long;
enum Call { RUNNABLE, BARRIER, ACTIVE, SYNC_WARP, SHUFFLE, BALLOT, MATCH, ADD, MIN, MAX, AND, OR, XOR };
constexpr unsigned char POISON = 0xa5;

}  // namespace emulator

#pragma GCC visibility push(default)
extern "C" dim3 threadIdx, blockIdx, gridDim;
// Sleeps until the threads of `mask` have made the same call. `detail` is a shuffle's source lane or a barrier's line.
extern "C" emulator::Word emulator_meet(emulator::Call call, unsigned mask, emulator::Word value, int detail = 0);
#pragma GCC visibility pop
