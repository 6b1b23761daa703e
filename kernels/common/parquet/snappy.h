// Checks a snappy stream without decompressing it.
#pragma once

#include "common/parquet/page.h"

namespace seq {

// Whether it gives exactly `plain` bytes, and reads nothing outside itself or before the start of its output.
SEQ_FN bool is_sound_snappy(const Bytes& stream, i64 plain) {
  const u8* bytes = stream.at;
  u32 declared;
  if (!read_varint(bytes, stream.at + stream.size, declared) || declared != plain) return false;
  // Both sizes are below 2^31, and each step is checked, so 32 bits never wrap.
  u32 size = stream.at + stream.size - bytes, at = 0, made = 0;
  while (at < size) {
    u32 tag = bytes[at], kind = tag & 3, length = (tag >> 2) + 1, operand = 0;
    u32 operand_bytes = kind ? 1u << (kind - 1) : length > 60 ? length - 60 : 0;
    if (size - at > 4) {
      operand = load_bytes<u32>(bytes + at + 1) & u32((u64(1) << 8 * operand_bytes) - 1);
    } else {
      if (operand_bytes >= size - at) return false;
      for (u32 byte = 0; byte < operand_bytes; ++byte) operand |= u32(bytes[at + 1 + byte]) << 8 * byte;
    }
    at += 1 + operand_bytes;
    u32 distance = kind == 1 ? (tag >> 5) << 8 | operand : operand;
    length = kind == 1 ? (tag >> 2 & 7) + 4 : kind == 0 && operand_bytes ? operand + 1 : length;
    u32 literal = kind ? 0 : length;
    // A 0 wraps around, and so fails too.
    if ((length - 1 >= declared - made) | (literal > size - at) | ((kind != 0) & (distance - 1 >= made))) return false;
    at += literal;
    made += length;
  }
  return made == declared;
}

// Called `spacing` times for each page, so that a GPU can give each walk a warp of its own.
struct CheckSnappy {
  const Page* pages;
  i64 spacing;
  Fault* fault;

  SEQ_FN void operator()(i64 item) const {
    const Page& page = pages[item / spacing];
    if (item % spacing == 0 && page.codec == SNAPPY && !is_sound_snappy(page.data, page.plain)) {
      fault->report(item / spacing);
    }
  }
};

}  // namespace seq
