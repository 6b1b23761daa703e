// Thrift's compact protocol, as far as Parquet's footers and page headers need it.
#pragma once

#include "common/base.h"

namespace seq {

enum ThriftType { STOP, YES, NO, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT, UUID };

// After the first fault every read gives 0 and every loop ends, so a caller checks `failed` once, at the end.
class Thrift {
 public:
  Thrift(const u8* begin, i64 size) : begin_(begin), at_(begin), end_(begin + size) {}

  bool failed = false;
  bool ran_out = false;  // the fault is that the bytes ended

  i64 position() const { return at_ - begin_; }

  i64 integer(int type) {
    if (type < I16 || type > I64) return fail();
    u64 zigzag = varint();
    i64 number = i64(zigzag >> 1) ^ -i64(zigzag & 1);
    return type == I64 || number == i32(number) ? number : fail();
  }

  // Returns its size. It ends at `position`.
  i64 binary(int type) { return type == BINARY ? advance(varint()) : fail(); }

  // Calls `visit(id, type)` for each field of a struct, and skips the field where that returns false.
  template <class Visit> void fields(int type, Visit visit) {
    if (type != STRUCT || ++depth_ > MAX_DEPTH) fail();
    for (i64 id = 0; int header = byte();) {
      id = header >> 4 ? id + (header >> 4) : integer(I16);
      if (!visit(id, header & 15)) skip(header & 15);
    }
    --depth_;
  }

  // Calls `visit(type)` for each item of a list. It must read the item.
  template <class Visit> void items(int type, Visit visit) {
    if ((type != LIST && type != SET) || ++depth_ > MAX_DEPTH) fail();
    int header = byte();
    for (u64 left = header >> 4 == 15 ? varint() : header >> 4; left && !failed; --left) visit(header & 15);
    --depth_;
  }

  void skip(int type) {
    switch (type) {
      case YES: case NO: break;
      case BYTE: advance(1); break;
      case I16: case I32: case I64: varint(); break;
      case DOUBLE: advance(8); break;
      case UUID: advance(16); break;
      case BINARY: binary(type); break;
      case LIST: case SET: items(type, [&](int item) { skip_item(item); }); break;
      case MAP: skip_map(); break;
      case STRUCT: fields(type, [](i64, int) { return false; }); break;
      default: fail();
    }
  }

  i64 fail() {
    failed = true;
    at_ = end_;
    return 0;
  }

 private:
  static constexpr int MAX_DEPTH = 32;
  const u8 *begin_, *at_, *end_;
  int depth_ = 0;

  i64 advance(u64 size) {
    if (size > u64(end_ - at_)) return ran_out |= !failed, fail();
    at_ += size;
    return size;
  }

  int byte() { return advance(1) ? at_[-1] : 0; }

  u64 varint() {
    u64 number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      u64 next = byte();
      number |= (next & 127) << shift;
      if (next < 128) return number;
    }
    return fail();
  }

  // In a container a bool takes a byte, so every item takes at least one.
  void skip_item(int type) { skip(type == YES || type == NO ? BYTE : type); }

  void skip_map() {
    if (++depth_ > MAX_DEPTH) fail();
    u64 left = varint();
    for (int types = left ? byte() : 0; left && !failed; --left) skip_item(types >> 4), skip_item(types & 15);
    --depth_;
  }
};

inline u8* write_varint(u8* out, u64 number) {
  for (; number > 127; number >>= 7) *out++ = number | 128;
  *out++ = number;
  return out;
}

// A field whose id is `step` above the one before it.
inline u8* write_i32_field(u8* out, int step, i32 number) {
  *out++ = step << 4 | I32;
  return write_varint(out, u32(number) << 1 ^ u32(number >> 31));
}

}  // namespace seq
