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

// Remembers a few blocks of a file that no other thread writes. No access may cross the end of a block.
class CachedFile {
 public:
  explicit CachedFile(ScratchFile file) : file_(file) {}

  void read(void* target, i64 size, i64 offset) { std::memcpy(target, cached(offset), size); }

  void write(const void* source, i64 size, i64 offset) {
    std::memcpy(cached(offset), source, size);
    file_.write(source, size, offset);
  }

 private:
  static constexpr i64 BLOCKS = 16, BLOCK_BYTES = 2048;

  char* cached(i64 offset) {
    const i64 block = offset / BLOCK_BYTES, place = block % BLOCKS;
    if (held_[place] != block + 1) file_.read(blocks_[place], BLOCK_BYTES, block * BLOCK_BYTES), held_[place] = block + 1;
    return blocks_[place] + offset % BLOCK_BYTES;
  }

  ScratchFile file_;
  i64 held_[BLOCKS] = {};  // each place's block, counted from 1
  char blocks_[BLOCKS][BLOCK_BYTES];
};

}  // namespace seq
