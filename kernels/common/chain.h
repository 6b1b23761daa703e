// How a chain of operators is passed, and how an output position is traced back through one of them.
#pragma once

#include "common/ops.h"

namespace seq {

// A number for each row.
struct Operand {
  enum { CONSTANT = 0, COUNTING_FROM = 16, COUNTING_MODULO = 17 };
  i64 kind;  // one of those, or a column's kind as for read_integer
  i64 word;  // their number, or the column's address

  SEQ_FN i64 at(i64 row, i64 known_kind) const {
    if (known_kind == CONSTANT) return word;
    if (known_kind == COUNTING_FROM) return word + row;
    if (known_kind == COUNTING_MODULO) return row % word;
    return read_integer(reinterpret_cast<const void*>(word), known_kind, row);
  }
};

struct Step {
  i64 op;  // the place in SEQ_FOR_EACH_OP
  Operand a, b;
  const u8* fill;  // one cell, repeated to at least 16 bytes, and aligned to 16
};

// Where rows lie among the cells. Without `starts`, they follow one another and have `width` cells each.
struct Rows {
  const i64* starts;
  const i64* ends;
  i64 width;

  SEQ_FN bool are_contiguous() const { return !starts || ends == starts + 1; }
  SEQ_FN i64 start(i64 row) const { return starts ? starts[row] : row * width; }
  SEQ_FN i64 end(i64 row) const { return starts ? ends[row] : (row + 1) * width; }
};

// Which part of the source cell each part of an output cell comes from, or -1 for `fill`. A null `parts` means none.
struct CellMap {
  const i32* parts;
  const u8* fill;  // one output cell
};

// A length pass reports the lowest row, then the earliest step.
SEQ_FN u64 fault_code(i64 row, int step, bool too_long) { return u64(row) << 8 | step << 1 | too_long; }

// `count` cells that all come from one stretch of a row, or from one fill.
struct Run {
  i32 position;
  i32 count;
  i32 direction;  // +1 or -1 along the row, and 0 once the run is known to be a fill
  const u8* fill;
};

// Turns a run of an operator's output into a run of its input, cut short where the layout changes.
// The tests against zero let the GPU's compiler drop the parts that an operator never has.
SEQ_FN void trace(const Layout& layout, const u8* fill, Run& run) {
  i32 at = run.position - layout.before, copied = layout.count + layout.wrapped;
  i32 low, high;
  bool is_fill = false;
  if (layout.before != 0 && at < 0) {
    low = -layout.before, high = 0, is_fill = true;
  } else if (layout.after != 0 && at >= copied) {
    low = copied, high = copied + layout.after, is_fill = true;
  } else if (layout.wrapped != 0 && at >= layout.count) {
    low = layout.count, high = copied, run.position = at - layout.count;
  } else {
    low = 0, high = layout.count, run.position = layout.start + (layout.reversed ? layout.count - 1 - at : at);
  }
  run.count = lesser(run.count, run.direction > 0 ? high - at : at - low + 1);
  if (is_fill) run.direction = 0, run.fill = fill;
  else if (layout.reversed) run.direction = -run.direction;
}

}  // namespace seq
