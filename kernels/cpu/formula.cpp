// An expression on the CPU: each instruction runs over a block of items, which stays in the cache.
#include <algorithm>
#include <vector>

#include "common/arithmetic.h"
#include "common/row_index.h"
#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

enum class Code {
#define SEQ_CODE(Name, ...) Name,
  SEQ_FOR_EACH_PRIMITIVE(SEQ_CODE) SEQ_FOR_EACH_OPERATION(SEQ_CODE)
};

enum Scope : i64 { ONCE, EACH_ROW, EACH_ITEM };

struct Instruction {
  i64 code, a, b, c, out;
  Scope scope;
};

enum class Type {
#define SEQ_TYPE(T) T,
  SEQ_FOR_EACH_NUMBER(SEQ_TYPE)
};

// Spread writes this many words at a time, so a register has as many to spare.
constexpr i64 SPARE_WORDS = 16;

// The items that are being worked on, and where each of their rows ends among them.
struct Block {
  i64 first, items, rows;
  std::vector<i64> row_ends;
  RowCursor cursor;
};

#define SEQ_EACH(...)                                                     \
  _Pragma("GCC unroll 4") for (i64 at = 0; at < count; ++at) __VA_ARGS__; \
  break;

struct Formula {
  i64 first, end;  // the items
  i64 block_items;
  i64* registers;  // each has `block_items` + SPARE_WORDS words
  const Instruction* instructions;
  i64 instruction_count;
  Fault* fault;
  RowIndex row_index;
  const i64* arguments;

  SEQ_FN i64* reg(i64 number) const { return registers + number * (block_items + SPARE_WORDS); }

  template <class T> SEQ_FN void access(const Instruction& it, i64* __restrict out, i64 item, i64 count) const {
    T* __restrict array = reinterpret_cast<T*>(arguments[it.a]);
    const i64* __restrict words = reg(it.b);
    // The next block arrives while this one is worked on.
    if (Code(it.code) != Code::Load) prefetch(array + item + count, count * sizeof(T));
    switch (Code(it.code)) {
      case Code::Load: SEQ_EACH(out[at] = to_word(array[words[at]]))
      case Code::LoadItem: SEQ_EACH(out[at] = to_word(array[item + at]))
      default: SEQ_EACH(array[item + at] = from_word<T>(words[at]))
    }
  }

  SEQ_FN void check(const Instruction& it, i64 item, i64 count) const {
    const i64* fails = reg(it.a);
    i64 any = 0, at = 0;
#pragma GCC unroll 4
    for (i64 each = 0; each < count; ++each) any |= fails[each];
    if (!any) return;
    while (!fails[at]) ++at;
    fault->report((item + at) << CHECK_BITS | it.b);
  }

  // Lists each row that the block's cells lie in once.
  SEQ_FN void find_rows(const i64* cells, i64* __restrict out, Block& block) const {
    const i64 items = block.items;
    RowCursor cursor = block.cursor;
    i64 rows = 0, *ends = block.row_ends.data();
    for (i64 at = 0; at < items; ends[rows++] = at) {
      out[rows] = cursor.seek(row_index, cells[at]);
      // That is the row's end, unless a cell has several items.
      at = lesser(at + cursor.end - cells[at], items);
      if (at < items && cells[at] < cursor.end) at = std::lower_bound(cells + at, cells + items, cursor.end) - cells;
    }
    block.rows = rows, block.cursor = cursor;
  }

  SEQ_FN static void spread(const i64* of_rows, i64* __restrict out, const Block& block) {
    const i64* ends = block.row_ends.data();
    for (i64 row = 0, rows = block.rows, at = 0; row < rows; at = ends[row++]) {
      for (; at < ends[row]; at += SPARE_WORDS) {
        fill_block<8 * SPARE_WORDS>(reinterpret_cast<u8*>(out + at), reinterpret_cast<const u8*>(of_rows + row));
      }
    }
  }

  SEQ_WIDE_VECTORS void run_block(Block& block) const {
    const i64 item = block.first;
    for (i64 number = 0; number < instruction_count; ++number) {
      const Instruction it = instructions[number];
      if (it.scope == ONCE && item != first) continue;
      const i64 count = it.scope == EACH_ROW ? block.rows : block.items;
      i64* __restrict out = reg(it.out);
      switch (Code(it.code)) {
        case Code::Constant: std::fill_n(out, count, it.a); break;
        case Code::Argument: std::fill_n(out, count, arguments[it.a]); break;
        case Code::Item: SEQ_EACH(out[at] = item + at)
        case Code::Row: find_rows(reg(it.a), out, block); break;
        case Code::Spread: spread(reg(it.a), out, block); break;
        case Code::Check: check(it, item, count); break;
        case Code::Load:
        case Code::LoadItem:
        case Code::Store:
          switch (Type(it.c)) {
#define SEQ_CASE(T) \
  case Type::T: access<T>(it, out, item, count); break;
            SEQ_FOR_EACH_NUMBER(SEQ_CASE)
          }
          break;
#define SEQ_APPLY(Name, ...)                                                      \
  case Code::Name: {                                                              \
    const i64 *a = reg(it.a), *b = reg(it.b), *c = reg(it.c);                     \
    _Pragma("GCC ivdep") SEQ_EACH(out[at] = operation::Name(a[at], b[at], c[at])) \
  }
          SEQ_FOR_EACH_OPERATION(SEQ_APPLY)
      }
    }
  }

  void run() const {
    Block block{first, 0, 0, std::vector<i64>(block_items), {}};
    for (; block.first < end; block.first += block_items) {
      block.items = lesser(block_items, end - block.first);
      run_block(block);
    }
  }
};

SEQ_KERNEL(Formula)
SEQ_EXPORT(ONCE) SEQ_EXPORT(EACH_ROW) SEQ_EXPORT(EACH_ITEM) SEQ_EXPORT(SPARE_WORDS)

}  // namespace
}  // namespace seq
