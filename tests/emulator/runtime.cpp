// Runs a grid on one x86-64 thread: blocks in order, and a block's threads as fibers.
//
// A warp runs as far ahead of the others as it can, and odd blocks run backwards, so that a missing barrier shows.
#include "runtime.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

using namespace emulator;

dim3 threadIdx, blockIdx, gridDim;

namespace {

constexpr int THREADS = 256, WARPS = THREADS / 32;
constexpr int STACK_BYTES = (256 << 10) + 320;  // the odd size spreads the stacks over the cache
constexpr int TURN_ROUNDS = 1024, MOST_TURNS = 2048;

struct Context { void *stack, *frame, *code; };
struct Fiber { Context context; Call call; unsigned mask; int detail; Word value, result; };
struct Place { const char* file; unsigned line; };

alignas(64) char stacks[THREADS][STACK_BYTES];
Fiber fibers[THREADS];
unsigned alive[WARPS];
Context scheduler;
void (*kernel)(const void*);
const void* fields;
char error[512];
pthread_t launcher;
struct sigaction earlier_action;

__attribute__((always_inline)) inline void switch_to(Context* to, Context* from) {
  asm volatile(
      "lea 1f(%%rip), %%rax; mov %%rsp, (%1); mov %%rbp, 8(%1); mov %%rax, 16(%1);"
      "mov (%0), %%rsp; mov 8(%0), %%rbp; jmp *16(%0); 1:"
      : "+D"(to), "+S"(from)
      :
      : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1", "xmm2", "xmm3",
        "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "memory", "cc");
}

void yield() { switch_to(&scheduler, &fibers[threadIdx.x].context); }

void start() {
  kernel(fields);
  alive[threadIdx.x / 32] &= ~(1u << threadIdx.x % 32);
  yield();
}

// Ends the launch from within a thread.
void fail(const char* what, const Place* place = nullptr) {
  int size = snprintf(error, sizeof error, "%s in block %u, thread %u", what, blockIdx.x, threadIdx.x);
  if (place) snprintf(error + size, sizeof error - size, " at %s:%u", place->file, place->line);
  yield();
}

void on_bad_address(int, siginfo_t* info, void*) {
  if (!pthread_equal(pthread_self(), launcher)) return void(sigaction(SIGSEGV, &earlier_action, nullptr));
  char what[64];
  snprintf(what, sizeof what, "illegal address %p", info->si_addr);
  fail(what);
}

#define FOR_LANES(lane, lanes) for (unsigned left = lanes, lane; left && (lane = __builtin_ctz(left), true); left &= left - 1)

// Completes the call that `first` made, if the rest of its mask has arrived. Returns the lanes that it looked at.
unsigned complete(Fiber* warp, unsigned live, const Fiber& first) {
  Call call = first.call;
  unsigned group = 0;
  FOR_LANES(lane, live & first.mask) group |= unsigned(warp[lane].call == call && warp[lane].mask == first.mask) << lane;
  if (call != ACTIVE && group != (live & first.mask)) return group;
  Word all = call == ACTIVE ? group : call == MIN || call == MAX || call == AND ? first.value : 0;
  if (call != SHUFFLE) FOR_LANES(lane, group) {
    Word value = warp[lane].value;
    if (call == BALLOT || call == OR) all |= call == OR ? value : value << lane;
    else if (call == ADD) all += value;
    else if (call == AND) all &= value;
    else if (call == XOR) all ^= value;
    else if (call == MIN ? long(value) < long(all) : call == MAX && long(value) > long(all)) all = value;
  }
  FOR_LANES(lane, group) {
    Fiber& own = warp[lane];
    own.call = RUNNABLE, own.result = all;
    if (call == SHUFFLE) own.result = group >> own.detail & 1 ? warp[own.detail].value : POISON * 0x0101010101010101ULL;
    if (call == MATCH) FOR_LANES(other, group) own.result |= Word(warp[other].value == own.value) << other;
  }
  return group;
}

// Runs each lane that can run up to its next call. Returns whether there was one.
bool run_round(int index, int flip) {
  Fiber* warp = fibers + index * 32;
  bool ran = false;
  for (int at = 0; at < 32; ++at) {
    int lane = at ^ flip % 32;
    if (!(alive[index] >> lane & 1) || warp[lane].call != RUNNABLE) continue;
    threadIdx.x = index * 32 + lane, ran = true;
    switch_to(&warp[lane].context, &scheduler);
    if (*error) return false;
  }
  for (unsigned waiting = alive[index]; waiting;) {
    int lane = __builtin_ctz(waiting);
    waiting &= ~(warp[lane].call == BARRIER ? 1u << lane : complete(warp, alive[index], warp[lane]));
  }
  return ran;
}

int run_block() {
  for (int at = 0; at < THREADS; ++at) fibers[at] = {{stacks[at] + STACK_BYTES - 8, nullptr, (void*)start}, RUNNABLE};
  memset(alive, 0xff, sizeof alive);
  int flip = blockIdx.x % 2 ? THREADS - 1 : 0;
  for (int turns = 0; turns < MOST_TURNS;) {
    bool busy = false;
    for (int at = 0; at < WARPS; ++at) {
      int rounds = 0;
      while (rounds < TURN_ROUNDS && run_round(at ^ flip / 32, flip)) ++rounds;
      if (*error) return 1;
      busy |= rounds == TURN_ROUNDS;
    }
    turns += busy;
    if (busy) continue;
    int line = -1;
    for (int at = 0; at < THREADS; ++at) {
      Fiber& own = fibers[at];
      if (!(alive[at / 32] >> at % 32 & 1)) continue;
      if (own.call != BARRIER) return sprintf(error, "deadlock in block %u: thread %d waits for lanes %#x", blockIdx.x, at, own.mask);
      if (line >= 0 && line != own.detail) {
        return sprintf(error, "deadlock in block %u: threads wait at the barriers of lines %d and %d", blockIdx.x, line, own.detail);
      }
      line = own.detail, own.call = RUNNABLE;
    }
    if (line < 0) return 0;
  }
  return sprintf(error, "deadlock in block %u: a warp keeps spinning", blockIdx.x);
}

}  // namespace

extern "C" {

Word emulator_meet(Call call, unsigned mask, Word value, int detail) {
  if (!(mask >> threadIdx.x % 32 & 1)) fail("a lane is not in its own mask");
  Fiber& own = fibers[threadIdx.x];
  own.call = call, own.mask = mask, own.value = value, own.detail = detail;
  switch_to(&scheduler, &own.context);
  return own.result;
}

// Returns what went wrong, or an empty text. One launch at a time.
const char* emulator_launch(void (*run)(const void*), const void* arguments, unsigned blocks, char* shared, char* shared_end) {
  kernel = run, fields = arguments, gridDim = {blocks, 1, 1}, launcher = pthread_self(), *error = 0;
  struct sigaction action = {};
  action.sa_sigaction = on_bad_address, action.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGSEGV, &action, &earlier_action);
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    memset(shared, POISON, shared_end - shared);
    if (run_block()) break;
  }
  sigaction(SIGSEGV, &earlier_action, nullptr);
  return error;
}

// These stand in for the sanitizer's library, which would end the process.
void __ubsan_handle_type_mismatch_v1_abort(void* place, void*) { fail("misaligned address", (Place*)place); }
void __ubsan_handle_out_of_bounds_abort(void* place, void*) { fail("index out of bounds", (Place*)place); }
void __ubsan_handle_divrem_overflow_abort(void* place, void*, void*) { fail("division by zero", (Place*)place); }
void __ubsan_handle_shift_out_of_bounds_abort(void* place, void*, void*) { fail("shift out of range", (Place*)place); }
}
