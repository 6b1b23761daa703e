// A fused chain on the CPU: one pass over the lengths, then one over the cells, run by run.
#include "common/chain.h"
#include "cpu/cells.h"
#include "cpu/registry.h"

namespace seq {
namespace {

constexpr int MAX_STEPS = 64;

enum class OpCode {
#define SEQ_CODE(Op) Op,
  SEQ_FOR_EACH_OP(SEQ_CODE)
};

SEQ_FN Layout layout_of(const Step& step, i64 row, i32 n) {
  i64 a = step.a.at(row, step.a.kind), b = step.b.at(row, step.b.kind);
  switch (OpCode(step.op)) {
#define SEQ_CASE(Op) \
  case OpCode::Op: return Op::of(n, a, b);
    SEQ_FOR_EACH_OP(SEQ_CASE)
  }
  __builtin_unreachable();
}

// Checks every row against every step, and writes the output's offsets. A null or refused row gets no cells.
struct Measure {
  i64 rows;
  Rows source;
  const u8* null_rows;
  i64* offsets;
  Fault* fault;
  i64* totals;  // zeroed; the cells that go into each step, and then the cells that come out
  const Step* steps;
  i64 step_count;

  i64 measure_row(i64 row) const {
    i64 n = source.end(row) - source.start(row);
    if (n > MAX_ROW_CELLS) return fault->report(fault_code(row, 0, true)), 0;
    for (int step = 0; step < step_count; ++step) {
      totals[step] += n;
      Layout layout = layout_of(steps[step], row, i32(n));
      n = layout.length();
      if (!layout.valid || n > MAX_ROW_CELLS) return fault->report(fault_code(row, step, layout.valid)), 0;
    }
    return n;
  }

  void run() const {
    i64 total = offsets[0] = 0;
    for (i64 row = 0; row < rows; ++row) {
      if (!null_rows || !null_rows[row]) total += measure_row(row);
      offsets[row + 1] = total;
    }
    totals[step_count] = total;
  }
};

// Writes the rows that Measure laid out. `out` overlaps nothing.
struct Move {
  i64 rows;
  Rows source;
  Rows target;
  const u8* values;
  u8* out;
  i64 cell_bytes;
  CellMap map;
  i64 part_bytes;
  i64 parts;  // in an output cell
  const Step* steps;
  i64 step_count;

  // Calls `write` with each run's first output cell, its first source cell, and the run.
  template <class Write> SEQ_FN void for_each_run(Write write) const {
    Layout layouts[MAX_STEPS];
    for (i64 row = 0; row < rows; ++row) {
      i64 to = target.start(row), from = source.start(row);
      i32 length = i32(target.end(row) - to), n = i32(source.end(row) - from);
      if (length == 0) continue;
      for (int step = 0; step < step_count; ++step) n = i32((layouts[step] = layout_of(steps[step], row, n)).length());
      for (i32 position = 0; position < length;) {
        Run run{position, length - position, 1, nullptr};
        for (int step = int(step_count); step-- && run.direction;) trace(layouts[step], steps[step].fill, run);
        write(to + position, run.direction ? values + (from + run.position) * cell_bytes : run.fill, run);
        position += run.count;
      }
    }
  }

  template <class Size> SEQ_WIDE_VECTORS void move_cells(Size size) const {
    for_each_run([&](i64 to, const u8* from, const Run& run) __attribute__((always_inline)) {
      if (run.direction > 0) std::memcpy(out + to * size, from, run.count * size);
      else if (run.direction < 0) prefetch(from + size, run.count * size), reverse_cells(out + to * size, from, run.count, size);
      else fill_cells(out + to * size, from, run.count, size);
    });
  }

  template <class Size> void move_parts(Size size) const {
    for_each_run([&](i64 to, const u8* from, const Run& run) {
      u8* cursor = out + to * parts * size;
      for (i32 cell = 0; cell < run.count; ++cell, from += run.direction * cell_bytes) {
        for (i64 part = 0; part < parts; ++part, cursor += size) {
          i32 taken = map.parts[part];
          std::memcpy(cursor, taken < 0 ? map.fill + part * size : from + taken * size, size);
        }
      }
    });
  }

  void run() const {
    if (map.parts) with_size(part_bytes, [&](auto size) { move_parts(size); });
    else with_size(cell_bytes, [&](auto size) { move_cells(size); });
  }
};

SEQ_KERNEL(Measure)
SEQ_KERNEL(Move)

}  // namespace
}  // namespace seq
