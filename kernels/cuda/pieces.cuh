// A row's runs, found by carrying its cells and each fill forwards through a chain.
//
// Tracing the output backwards takes a loop, in which a warp's threads part ways. Here the compiler knows every piece
// and its direction, so the code is straight. It grows with the square of the chain's length, and doubles at each wrap.
#pragma once

#include "cuda/chain.cuh"

namespace seq {

// Operators whose layout holds the whole row, so that nothing needs cutting. Listing one only saves instructions.
template <class Op> constexpr bool KEEPS_ALL = false;
template <> inline constexpr bool KEEPS_ALL<Require> = true;
template <> inline constexpr bool KEEPS_ALL<Prepend> = true;
template <> inline constexpr bool KEEPS_ALL<Append> = true;
template <> inline constexpr bool KEEPS_ALL<FillLeft> = true;
template <> inline constexpr bool KEEPS_ALL<FillRight> = true;
template <> inline constexpr bool KEEPS_ALL<Reverse> = true;

// Positions [low, high) of a row.
struct Window {
  i32 low, high;
};

// `run` lies at `position` of some step's row.
struct Piece {
  i32 position;
  Run run;

  SEQ_FN Piece within(Window window) const {
    i32 low = clamp(position, window.low, window.high), high = clamp(position + run.count, window.low, window.high);
    return {low, {i32(u32(run.position) + u32(run.direction * (low - position))), high - low, run.direction, run.fill}};
  }

  SEQ_FN Piece moved(i32 distance) const { return {position + distance, run}; }

  // Within a row of `length` cells.
  SEQ_FN Piece mirrored(i32 length) const {
    i32 last = i32(u32(run.position) + u32(run.direction * (run.count - 1)));
    return {length - position - run.count, {last, run.count, -run.direction, run.fill}};
  }
};

template <class... Ops> struct Onwards {
  template <class Visit> SEQ_FN static void carry(const Layout*, Piece piece, Visit& visit) { visit(piece); }
  template <class Visit> SEQ_FN static void add_fills(const Layout*, const Step*, Visit&) {}
};

template <class First, class... Rest> struct Onwards<First, Rest...> {
  using Op = typename First::Operator;

  template <class Visit> SEQ_FN static void carry(const Layout* layout, Piece piece, Visit& visit) {
    Piece kept = (KEEPS_ALL<Op> ? piece : piece.within({layout->start, layout->start + layout->count})).moved(-layout->start);
    if (layout->reversed) kept = kept.mirrored(layout->count);
    Onwards<Rest...>::carry(layout + 1, kept.moved(layout->before), visit);
    if constexpr (WRAPS<Op>) {
      Onwards<Rest...>::carry(layout + 1, piece.within({0, layout->wrapped}).moved(layout->before + layout->count), visit);
    }
  }

  // The tests against zero drop the fills that an operator never has.
  template <class Visit> SEQ_FN static void add_fills(const Layout* layout, const Step* step, Visit& visit) {
    if constexpr (First::CUTS > 0) {
      i32 end = layout->before + layout->count + layout->wrapped;
      if (layout->before != 0) Onwards<Rest...>::carry(layout + 1, {0, {0, layout->before, 0, step->fill}}, visit);
      if (layout->after != 0) Onwards<Rest...>::carry(layout + 1, {end, {0, layout->after, 0, step->fill}}, visit);
    }
    Onwards<Rest...>::add_fills(layout + 1, step + 1, visit);
  }
};

// Calls `visit(position, run)` for the parts of a sound row's output that lie in `window`: first the fills, then the
// row's own cells. A run may be empty, and its position then means nothing.
template <class... Ops, class Visit>
SEQ_FN void for_each_piece(const Chain<Ops...>& chain, const Layout* layouts, i32 n, Window window, Visit visit) {
  auto visit_part = [&](Piece piece) {
    piece = piece.within(window);
    visit(piece.position, piece.run);
  };
  Onwards<Ops...>::add_fills(layouts, chain.steps, visit_part);
  Onwards<Ops...>::carry(layouts, {0, {0, n, 1, nullptr}}, visit_part);
}

}  // namespace seq
