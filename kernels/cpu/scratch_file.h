// A temporary file that a kernel reads and writes at random places.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "common/base.h"

namespace seq {

struct ScratchFile {
  i64 descriptor;
  i64* error;  // gets the errno of a failure

  // Past the file's end, and after a failure, the bytes are zeros.
  void read(void* target, i64 size, i64 offset) const {
    char* bytes = static_cast<char*>(target);
    std::memset(bytes, 0, size);
    transfer(size, [&](i64 done) { return pread(descriptor, bytes + done, size - done, offset + done); });
  }

  void write(const void* source, i64 size, i64 offset) const {
    const char* bytes = static_cast<const char*>(source);
    transfer(size, [&](i64 done) { return pwrite(descriptor, bytes + done, size - done, offset + done); });
  }

  template <class Call> void transfer(i64 size, Call call) const {
    for (i64 done = 0; done < size;) {
      const i64 count = call(done);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) __atomic_store_n(error, errno, __ATOMIC_RELAXED);
      if (count <= 0) return;
      done += count;
    }
  }
};

}  // namespace seq
