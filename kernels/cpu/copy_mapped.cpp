// Copies ranges of mapped files. A page that is gone, because its file was cut or its disk fails, ends the copy only.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include <mutex>

#include "cpu/registry.h"

namespace seq {
namespace {

thread_local sigjmp_buf* volatile way_out = nullptr;

// Takes SIGBUS over while any thread copies, and no longer: the process may have a handler of its own.
class BusGuard {
  static inline std::mutex changing;
  static inline int users = 0;
  static inline struct sigaction previous;

  static void handle(int) {
    if (way_out) siglongjmp(*way_out, 1);
    // Another thread's fault.
    sigaction(SIGBUS, &previous, nullptr);
    raise(SIGBUS);
  }

  // The threads that were copying are not in the child.
  static void after_fork_in_child() {
    if (users) sigaction(SIGBUS, &previous, nullptr);
    users = 0;
    changing.unlock();
  }

 public:
  BusGuard() {
    [[maybe_unused]] static const int registered =
        pthread_atfork([] { changing.lock(); }, [] { changing.unlock(); }, after_fork_in_child);
    const std::lock_guard lock(changing);
    struct sigaction own = {};
    own.sa_handler = handle;
    own.sa_flags = SA_NODEFER;
    if (users++ == 0) sigaction(SIGBUS, &own, &previous);
  }

  ~BusGuard() {
    way_out = nullptr;
    const std::lock_guard lock(changing);
    if (--users == 0) sigaction(SIGBUS, &previous, nullptr);
  }
};

// The ranges follow each other in `out`.
struct CopyMapped {
  i64 count;
  const u8* const* sources;
  const i64* sizes;
  u8* out;
  i64* failed;

  __attribute__((noinline)) void copy() const {
    u8* target = out;
    for (i64 range = 0; range < count; target += sizes[range++]) {
      if (range + 1 < count) __builtin_prefetch(sources[range + 1]);
      std::memcpy(target, sources[range], sizes[range]);
    }
  }

  void run() const {
    const BusGuard guard;
    sigjmp_buf here;
    if (sigsetjmp(here, 0)) {
      *failed = 1;
    } else {
      way_out = &here;
      copy();
    }
  }
};

SEQ_KERNEL(CopyMapped)

}  // namespace
}  // namespace seq
