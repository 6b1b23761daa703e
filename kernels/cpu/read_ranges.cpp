// Reads many ranges of files into one buffer.
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "cpu/registry.h"

namespace seq {
namespace {

constexpr i64 ENDS_EARLY = -1;
SEQ_EXPORT(ENDS_EARLY)

// The ranges follow each other in `out`. One whose descriptor is negative is passed over.
struct ReadRanges {
  i64 count;
  const i64* descriptors;
  const i64* positions;
  const i64* sizes;
  u8* out;
  i64* fault;  // an errno or ENDS_EARLY, and the range

  struct Read {
    i64 range;
    int descriptor;
    i64 position, size;
    u8* target;

    void advance(i64 done) { position += done, size -= done, target += done; }
  };

  // Takes what the page cache has. The disk is asked for all the rest before any is waited for.
  void run() const {
    std::vector<Read> waiting;
    bool can_try = true;
    u8* target = out;
    for (i64 range = 0; range < count;) {
      Read read{range, int(descriptors[range]), positions[range], sizes[range], target};
      while (++range < count && descriptors[range] == read.descriptor && positions[range] == read.position + read.size) {
        read.size += sizes[range];
      }
      target += read.size;
      if (read.descriptor < 0 || read.size == 0) continue;
      if (can_try) {
        const iovec part{read.target, std::size_t(read.size)};
        const i64 done = preadv2(read.descriptor, &part, 1, read.position, RWF_NOWAIT);
        can_try = done >= 0 || errno == EAGAIN;
        read.advance(greater<i64>(done, 0));
        if (can_try && read.size) posix_fadvise(read.descriptor, read.position, read.size, POSIX_FADV_WILLNEED);
      }
      if (read.size) waiting.push_back(read);
    }
    for (Read& read : waiting) {
      while (read.size) {
        const i64 done = pread(read.descriptor, read.target, read.size, read.position);
        if (done > 0) {
          read.advance(done);
        } else if (done == 0 || errno != EINTR) {
          fault[0] = done ? errno : ENDS_EARLY, fault[1] = read.range;
          return;
        }
      }
    }
  }
};

SEQ_KERNEL(ReadRanges)

}  // namespace
}  // namespace seq
