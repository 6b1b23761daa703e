// An expression on the CPU: each instruction runs over a block of items, which stays in the cache.
#include <algorithm>
#include <numeric>
#include <vector>

#include "common/arithmetic.h"
#include "cpu/cells.h"
#include "cpu/formula.h"
#include "cpu/registry.h"

// As SEQ_WIDE_VECTORS, with fused multiply-add, and with AVX-512, which converts and compares 64-bit lanes.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define SEQ_WIDEST_VECTORS __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define SEQ_WIDEST_VECTORS SEQ_WIDE_VECTORS
#endif

namespace seq {
namespace {

enum class Code {
#define SEQ_CODE(Name, ...) Name,
#define SEQ_TWO_CODES(Name, ...) Name##32, Name##64,
  SEQ_FOR_EACH_FLOAT32_PRIMITIVE(SEQ_CODE) SEQ_FOR_EACH_PRIMITIVE(SEQ_CODE)
  SEQ_FOR_EACH_OPERATION(SEQ_CODE) SEQ_FOR_EACH_FUNCTION(SEQ_TWO_CODES)
};

// When an instruction runs. ONCE is for the items of the first block. EACH_ROW, for a block's rows, and ROW_ITEMS, for
// its items, are skipped while blocks stay inside one row. EACH_CELL needs blocks of whole cells.
enum Scope : i64 { ONCE, EACH_ROW, ROW_ITEMS, EACH_CELL, EACH_ITEM };
// What a Spread goes from and to.
enum Spreading : i64 { ROWS_TO_ITEMS, ROWS_TO_CELLS, CELLS_TO_ITEMS };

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

// The items that are being worked on.
struct Block {
  i64 first = 0, items = 0, cells = 0, rows = 0;
  i64 last_row = 0;
  bool stays_in_row = false;  // it and the block before lie in the same one
  std::vector<i64> ends[3];  // by Spreading: where each row or cell ends among the items or cells
};

#define SEQ_EACH(...)                                                     \
  _Pragma("GCC unroll 4") for (i64 at = 0; at < count; ++at) __VA_ARGS__; \
  break;

SEQ_FN bool takes_angle(Code code) { return Code::Sin32 <= code && code <= Code::Tan64; }

// The vectorised loops leave out huge angles, which need a branch.
void redo_huge_angles(Code code, const i64* angles, i64* out, i64 count) {
  using namespace operation;
  constexpr i64 (*FUNCTIONS[])(i64, i64, i64) = {Sin32, Sin64, Cos32, Cos64, Tan32, Tan64};
  for (i64 at = 0; at < count; ++at) {
    if (maths::is_huge_angle(real(angles[at]))) out[at] = FUNCTIONS[int(code) - int(Code::Sin32)](angles[at], 0, 0);
  }
}

SEQ_WIDEST_VECTORS void apply_function(Code code, const i64* a, const i64* b, i64* __restrict out, i64 count) {
  switch (code) {
#define SEQ_CALL(Name)                                                                  \
  case Code::Name:                                                                      \
    for (i64 at = 0; at < count; ++at) out[at] = operation::Name<false>(a[at], b[at], 0); \
    break;
#define SEQ_CALL_BOTH(Name, ...) SEQ_CALL(Name##32) SEQ_CALL(Name##64)
    SEQ_FOR_EACH_FUNCTION(SEQ_CALL_BOTH)
    default: break;
  }
  if (!takes_angle(code)) return;
  i64 huge = 0;
  for (i64 at = 0; at < count; ++at) huge += maths::is_huge_angle(real(a[at]));
  if (huge) redo_huge_angles(code, a, out, count);
}

struct Formula {
  i64 first, end;  // the items
  i64 block_items, cell_items;
  i64* registers;  // each has `block_items` + SPARE_WORDS words
  const Instruction* instructions;
  i64 instruction_count;
  Fault* fault;
  const i64* offsets;
  const i64* arguments;

  SEQ_FN i64* reg(i64 number) const { return registers + number * (block_items + SPARE_WORDS); }

  template <class T> SEQ_FN void access(const Instruction& it, i64* __restrict out, i64 item, i64 count) const {
    // A loop that copies structs is not vectorised.
    using Stored = std::conditional_t<std::is_same_v<T, f16>, u16, T>;
    Stored* __restrict stored = reinterpret_cast<Stored*>(arguments[it.a]);
    const i64* __restrict words = reg(it.b);
    // A later block arrives while this one is worked on. The next is too near: x + 1 then takes a fifth longer.
    if (Code(it.code) != Code::Load) prefetch(stored + item + 4 * AHEAD_BYTES / sizeof(T), count * sizeof(T));
    switch (Code(it.code)) {
      case Code::Load: SEQ_EACH(out[at] = to_word(bit_cast<T>(stored[words[at]])))
      case Code::LoadItem: SEQ_EACH(out[at] = to_word(bit_cast<T>(stored[item + at])))
      default: SEQ_EACH(stored[item + at] = bit_cast<Stored>(from_word<T>(words[at])))
    }
  }

  // Reports the first item whose word, less `lowest`, has one of the `forbidden` bits.
  SEQ_FN void check(const Instruction& it, i64 item, i64 count, u64 lowest, u64 forbidden) const {
    const i64* words = reg(it.a);
    u64 any = 0;
#pragma GCC unroll 4
    for (i64 each = 0; each < count; ++each) any |= words[each] - lowest;
    if (!(any & forbidden)) return;
    i64 at = 0;
    while (!((words[at] - lowest) & forbidden)) ++at;
    fault->report((item + at) << CHECK_BITS | it.b);
  }

  // Divides the items' numbers by a size below 2^30. What is left after the first item's quotient is small enough for a
  // multiplication, which is vectorised.
  template <bool WANTS_REMAINDER> SEQ_FN static void divide_items(i64 item, i32 size, i64* __restrict out, i32 count) {
    const i64 whole = item / size;
    const i32 first = i32(item % size);
    const f64 inverse = 1.0 / size;
    for (i32 at = 0; at < count; ++at) {
      i32 quotient = i32((first + at + 0.5) * inverse);
      out[at] = WANTS_REMAINDER ? first + at - quotient * size : whole + quotient;
    }
  }

  // Lists each row that the block's items lie in once.
  SEQ_FN void find_rows(i64* __restrict out, Block& block) const {
    const i64 *offsets = this->offsets, items = block.items, cells = block.cells, size = cell_items, item = block.first;
    i64 row = block.last_row;
    block.stays_in_row = block.rows == 1 && item + items <= offsets[row + 1] * size;
    if (block.stays_in_row) return;
    const i64 first_cell = item / size;
    i64 rows = 0, *item_ends = block.ends[ROWS_TO_ITEMS].data(), *cell_ends = block.ends[ROWS_TO_CELLS].data();
    for (i64 at = 0, cell = first_cell; at < items; item_ends[rows++] = at) {
      while (offsets[row + 1] <= cell) ++row;
      out[rows] = row, cell = offsets[row + 1];
      cell_ends[rows] = lesser(cell - first_cell, cells);
      at = lesser(cell * size - item, items);
    }
    block.rows = rows, block.last_row = row;
  }

  template <class Lane> SEQ_FN static void spread(const Lane* from, Lane* __restrict out, i64 spreading, const Block& block) {
    constexpr i64 STEP = 8 * SPARE_WORDS / sizeof(Lane);
    const i64 *ends = block.ends[spreading].data(), count = spreading == CELLS_TO_ITEMS ? block.cells : block.rows;
    for (i64 each = 0, at = 0; each < count; at = ends[each++]) {
      const u64 word = sizeof(Lane) == 4 ? from[each] * 0x100000001ULL : from[each];
      for (const i64 end = ends[each]; at < end; at += STEP) {
        fill_block<8 * SPARE_WORDS>(reinterpret_cast<u8*>(out + at), reinterpret_cast<const u8*>(&word));
      }
    }
  }

  SEQ_FN void apply_float32(const Instruction& it, const Block& block, i64 count) const {
    const auto floats = [&](i64 number) { return reinterpret_cast<f32*>(reg(number)); };
    f32* __restrict out = floats(it.out);
    if (Code(it.code) == Code::LoadItem32 || Code(it.code) == Code::Store32) {
      f32* __restrict stored = reinterpret_cast<f32*>(arguments[it.a]) + block.first;
      prefetch(stored + 4 * AHEAD_BYTES / sizeof(f32), count * sizeof(f32));
      const f32* __restrict values = floats(it.b);
      switch (Code(it.code)) {
        case Code::LoadItem32: std::memcpy(out, stored, count * sizeof(f32)); break;
        default: SEQ_EACH(stored[at] = values[at] == values[at] ? values[at] : quiet_nan<f32>())
      }
      return;
    }
    const f32 *__restrict a = floats(it.a), *__restrict b = floats(it.b);
    i64 *__restrict from = reg(it.a), *__restrict to = reg(it.out);
    switch (Code(it.code)) {
      case Code::Narrow: SEQ_EACH(out[at] = f32(real(from[at])))
      case Code::Widen: SEQ_EACH(to[at] = to_word(a[at]))
      case Code::Add32: SEQ_EACH(out[at] = a[at] + b[at])
      case Code::Subtract32: SEQ_EACH(out[at] = a[at] - b[at])
      case Code::Multiply32: SEQ_EACH(out[at] = a[at] * b[at])
      case Code::Divide32: SEQ_EACH(out[at] = a[at] / b[at])
      default: spread(reinterpret_cast<const u32*>(a), reinterpret_cast<u32*>(out), it.c, block);
    }
  }

  SEQ_WIDEST_VECTORS void run_block(Block& block) const {
    const i64 item = block.first;
    for (i64 number = 0; number < instruction_count; ++number) {
      const Instruction it = instructions[number];
      if (it.scope == ONCE ? item != first : it.scope < EACH_CELL && block.stays_in_row) continue;
      const i64 count = it.scope == EACH_ROW ? block.rows : it.scope == EACH_CELL ? block.cells : block.items;
      i64* __restrict out = reg(it.out);
      switch (Code(it.code)) {
        case Code::Constant: std::fill_n(out, count, it.a); break;
        case Code::Argument: std::fill_n(out, count, arguments[it.a]); break;
        case Code::Item: SEQ_EACH(out[at] = item + at)
        case Code::ItemQuotient:
          if (it.scope == EACH_CELL) std::iota(out, out + count, item / cell_items);
          else divide_items<false>(item, it.a, out, count);
          break;
        case Code::ItemRemainder: divide_items<true>(item, it.a, out, count); break;
        case Code::Row: find_rows(out, block); break;
        case Code::Spread: spread(reg(it.a), out, it.c, block); break;
        case Code::Check: check(it, item, count, 0, ~0ULL); break;
        case Code::CheckRange: check(it, item, count, it.c < 0 ? it.c : 0, it.c < 0 ? 2 * it.c : -it.c); break;
#define SEQ_LABEL(Name) case Code::Name:
          SEQ_FOR_EACH_FLOAT32_PRIMITIVE(SEQ_LABEL) apply_float32(it, block, count); break;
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
        default: apply_function(Code(it.code), reg(it.a), reg(it.b), out, count);
      }
    }
  }

  void run() const {
    Block block;
    for (auto& ends : block.ends) ends.resize(block_items);
    for (i64 cell = 0; cell < block_items; ++cell) block.ends[CELLS_TO_ITEMS][cell] = lesser((cell + 1) * cell_items, block_items);
    for (block.first = first; block.first < end; block.first += block_items) {
      block.items = lesser(block_items, end - block.first);
      block.cells = (block.items + cell_items - 1) / cell_items;
      run_block(block);
    }
  }
};

SEQ_KERNEL(Formula)
SEQ_EXPORT(ONCE) SEQ_EXPORT(EACH_ROW) SEQ_EXPORT(ROW_ITEMS) SEQ_EXPORT(EACH_CELL) SEQ_EXPORT(EACH_ITEM)
SEQ_EXPORT(ROWS_TO_ITEMS) SEQ_EXPORT(ROWS_TO_CELLS) SEQ_EXPORT(CELLS_TO_ITEMS) SEQ_EXPORT(SPARE_WORDS)

}  // namespace
}  // namespace seq
