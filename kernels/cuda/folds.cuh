// Reductions and scans in the order of common/folds.h. No block waits for another.
//
// Work is dealt out in slots, each for a run of scalars or a segment of tensors. A row's first slot is
// offsets[row] / (cells in a slot) + row. That leaves room for all of its slots, and at least one, so neither a giant row
// nor a million empty ones give a block more than its share.
//
// A row of one segment is read once. A longer one leaves a State for each segment in `partials`. A reduction then joins
// those. A scan first finds them for all but the row's last segment, sums them up, and then reads the row again.
#pragma once

#include "common/folds.h"
#include "cuda/block.cuh"

namespace seq {

enum class Pass { REDUCE, SCAN_TOTALS, SCAN };

// Finds the row of every `step`-th slot.
struct FindSlotRow {
  i64 rows;
  const i64* offsets;
  i64 slot_cells, step;
  i64* slot_rows;

  SEQ_FN void operator()(i64 entry) const {
    i64 slot = entry * step;
    slot_rows[entry] = last_where<i64>(0, lesser(rows - 1, slot), [&](i64 row) { return offsets[row] < (slot - row + 1) * slot_cells; });
  }
};

template <class Fold, bool IS_SCAN> struct SegmentArguments : FoldArguments<Fold, IS_SCAN> {
  typename Fold::State* partials;  // for each element of 2 * (cells / segment_cells) + 2 segments

  // A row's first partial, from offsets[row] / segment_cells. Doubling that leaves room for all those of a long row.
  SEQ_FN typename Fold::State* partials_from(i64 start_in_segments, i64 element) const {
    return partials + 2 * start_in_segments * this->elements + element;
  }
};

// A thread takes a run. A block takes the segments that begin in its first BLOCK_SLOTS slots, and so has all their runs.
template <class Fold, Pass PASS, bool HAS_NULLS> struct FoldScalars : SegmentArguments<Fold, PASS != Pass::REDUCE> {
  using State = typename Fold::State;
  using Value = typename Fold::Value;
  using Arguments = FoldArguments<Fold, PASS != Pass::REDUCE>;
  static constexpr int RUN = Arguments::RUN, SEGMENT = RUN * FAN, BLOCK_SLOTS = THREADS - FAN, MIN_BLOCKS = 5;
  // A scan's result takes its value's place.
  union Staged {
    Value value;
    typename Either<PASS == Pass::SCAN, typename Fold::Out, Value>::Type result;
  };
  struct Slot {
    i64 row, start;  // of the row
    i32 run, runs;  // its number in the row, and how many the row has
    i32 cells;
    bool is_taken;
  };

  const i64* slot_rows;  // for each block, and one more

  SEQ_FN Slot find_slot() const {
    __shared__ i64 starts[BLOCK_SLOTS + 2];
    i64 first_row = slot_rows[blockIdx.x];
    i32 later_rows = i32(slot_rows[blockIdx.x + 1] - first_row), own = threadIdx.x;
    if (own <= later_rows + 1) starts[own] = this->offsets[first_row + own];
    __syncthreads();
    i64 slot = i64(blockIdx.x) * BLOCK_SLOTS + own - first_row;
    i32 row = last_where<i32>(0, later_rows, [&](i32 row) { return starts[row] < (slot - row + 1) * RUN; });
    u32 length = u32(starts[row + 1] - starts[row]);
    i32 run = i32(slot - row - i64(u64(starts[row]) / RUN)), runs = greater<i32>((length + RUN - 1) / RUN, 1);
    bool is_taken = run < runs && u32(own - run % FAN) < BLOCK_SLOTS;
    if (PASS == Pass::SCAN_TOTALS) is_taken = is_taken && run / FAN < (runs - 1) / FAN;
    return {first_row + row, starts[row], run, runs, is_taken ? i32(lesser<u32>(RUN, length - run * RUN)) : 0, is_taken};
  }

  SEQ_FN State* partial_of(const Slot& slot) const { return this->partials_from(u64(slot.start) / SEGMENT, 0) + slot.run / FAN; }

  SEQ_FN void run() const {
    __shared__ Staged all_staged[WARPS][32 * RUN];
    __shared__ State states[THREADS];
    const Slot slot = find_slot();
    const int own = threadIdx.x, lane = own % 32, earlier_runs = slot.run % FAN;

    // A warp's runs lie side by side, so it copies them together.
    u32 with_cells = __ballot_sync(ALL_LANES, slot.cells > 0);
    i64 first = slot.start + i64(slot.run) * RUN, warp_first = __shfl_sync(ALL_LANES, first, with_cells ? __ffs(with_cells) - 1 : 0);
    i32 offset = slot.cells ? i32(first - warp_first) : 0;
    i32 warp_cells = __shfl_sync(ALL_LANES, offset + slot.cells, with_cells ? 31 - __clz(with_cells) : 0);
    Staged* staged = all_staged[own / 32];
    copy_in(staged + lane, this->values + warp_first + lane, warp_cells - lane);
    __syncwarp();

    Arguments known = *this;
    if (!HAS_NULLS) known.nulls = nullptr;
    State state = known.fold_run([&](i32 at) { return staged[offset + at].value; }, first, 1, slot.cells, slot.cells ? slot.run * RUN : 0);
    states[own] = state;
    if constexpr (PASS == Pass::REDUCE) {
      // In each round, those that read and those that are read differ.
      for (int distance = 1; distance < FAN; distance *= 2) {
        __syncthreads();
        if (slot.is_taken && (earlier_runs & (2 * distance - 1)) == 0 && slot.run + distance < slot.runs) {
          states[own] = state = Fold::join(state, states[own + distance]);
        }
      }
      if (!slot.is_taken || earlier_runs) return;
      if (slot.runs <= FAN) this->finish(slot.row, slot.row, state);
      else *partial_of(slot) = state;
    } else {
      typename Arguments::Carry carry{};
      if (PASS == Pass::SCAN && slot.is_taken && slot.run >= FAN) carry.segments = partial_of(slot)[-1];
      __syncthreads();
      if (slot.is_taken) {
        for (int earlier = own - earlier_runs; earlier < own; ++earlier) carry.runs = Fold::join(carry.runs, states[earlier]);
      }
      if constexpr (PASS == Pass::SCAN_TOTALS) {
        if (slot.is_taken && earlier_runs == FAN - 1) *partial_of(slot) = Fold::join(carry.runs, state);
      } else {
#pragma unroll 4
        for (i32 at = 0; at < slot.cells; ++at) {
          staged[offset + at].result = known.template scan_value<HAS_NULLS>(carry, staged[offset + at].value, first + at, slot.row);
        }
        __syncwarp();
#pragma unroll 8
        for (i32 at = lane; at < warp_cells; at += 32) this->out[warp_first + at] = staged[at].result;
      }
    }
  }

  // Copies every 32nd of `count` values, with many loads in flight.
  SEQ_FN static void copy_in(Staged* staged, const Value* values, i32 count) {
    constexpr int BATCH = (RUN + 1) / 2;
#pragma unroll 1
    for (i32 first = 0; first < count; first += 32 * BATCH) {
      Value batch[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) batch[at] = first + 32 * at < count ? values[first + 32 * at] : Value{};
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        if (first + 32 * at < count) staged[first + 32 * at].value = batch[at];
      }
    }
  }
};

// Called for each element of each slot. Neighbouring threads read neighbouring elements.
template <class Fold, Pass PASS, bool HAS_NULLS, int ELEMENTS> struct FoldTensors : SegmentArguments<Fold, PASS != Pass::REDUCE> {
  using State = typename Fold::State;
  using Value = typename Fold::Value;
  using Arguments = FoldArguments<Fold, PASS != Pass::REDUCE>;
  static constexpr int RUN = Arguments::RUN;

  const i64* slot_rows;  // for each slot

  SEQ_FN void operator()(i64 item) const {
    i64 slot = item / ELEMENTS, element = item % ELEMENTS, row = slot_rows[slot], segment_cells = this->segment_cells;
    i64 start = this->offsets[row], length = this->offsets[row + 1] - start, start_in_segments = start / segment_cells;
    i64 segment = slot - row - start_in_segments, position = segment * segment_cells, end = lesser(position + segment_cells, length);
    if (PASS == Pass::SCAN_TOTALS ? end == length : segment > 0 && position >= length) return;
    State* partial = this->partials_from(start_in_segments, element) + segment * ELEMENTS;
    Arguments known = *this;
    if (!HAS_NULLS) known.nulls = nullptr;
    typename Arguments::Carry carry{};
    if (PASS == Pass::SCAN && segment > 0) carry.segments = partial[-ELEMENTS];
    for (; position < end; position += RUN) {
      i64 first = (start + position) * ELEMENTS + element;
      i32 count = i32(lesser<i64>(RUN, end - position));
      const Value* values = this->values + first;
      if constexpr (PASS == Pass::SCAN) scan_run(known, carry, first, count, row);
      else carry.cells = known.fold_run([&](i32 at) { return values[i64(at) * ELEMENTS]; }, first, ELEMENTS, count, i32(position));
      carry.runs = Fold::join(carry.runs, carry.cells), carry.cells = {};
    }
    if constexpr (PASS != Pass::SCAN) {
      if (PASS == Pass::REDUCE && length <= segment_cells) this->finish(row, row * ELEMENTS + element, carry.runs);
      else *partial = carry.runs;
    }
  }

  // All loads come before the first store, which might change them for all that the compiler knows.
  SEQ_FN static void scan_run(const Arguments& known, typename Arguments::Carry& carry, i64 first, i32 count, i64 row) {
    constexpr int BATCH = 8;
#pragma unroll 1
    for (; count > 0; count -= BATCH, first += i64(BATCH) * ELEMENTS) {
      Value batch[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) batch[at] = at < count ? known.values[first + i64(at) * ELEMENTS] : Value{};
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        i64 place = first + i64(at) * ELEMENTS;
        if (at < count) known.out[place] = known.template scan_value<HAS_NULLS>(carry, batch[at], place, row);
      }
    }
  }
};

// Goes through long rows' partials. It is called for each element of every segment_cells-th cell of the chunk, which
// gives a row a call for each segment but perhaps its last.
template <class Fold, bool IS_SCAN> struct JoinSegments : SegmentArguments<Fold, IS_SCAN> {
  using State = typename Fold::State;

  i64 stride;  // of a reduction: 1 to join the segments of each group, and then FAN to join the groups

  SEQ_FN void operator()(i64 item) const {
    i64 elements = this->elements, segment_cells = this->segment_cells, element = item % elements, cell = item / elements * segment_cells;
    i64 row = last_where<i64>(0, this->rows - 1, [&](i64 row) { return this->offsets[row] <= cell; }), start = this->offsets[row];
    i64 segment = (cell - start) / segment_cells, segments = (this->offsets[row + 1] - start + segment_cells - 1) / segment_cells;
    bool joins_group = !IS_SCAN && stride == 1;
    if (segment + stride >= segments || (joins_group ? segment % FAN : segment)) return;
    State* partials = this->partials_from(start / segment_cells, element);
    if constexpr (IS_SCAN) {
      sum_up(partials, segments - 1);
    } else {
      State state{};
      i64 end = joins_group ? lesser(segment + FAN, segments) : segments;
#pragma unroll 4
      for (i64 at = segment; at < end; at += stride) state = Fold::join(state, partials[at * elements]);
      if (joins_group && segments > FAN) partials[segment * elements] = state;
      else this->finish(row, row * elements + element, state);
    }
  }

  // Replaces each partial by that of all segments up to it.
  SEQ_FN void sum_up(State* partials, i64 count) const {
    constexpr int BATCH = 256 / greater<int>(sizeof(State), 8);
    State state{};
#pragma unroll 1
    for (; count > 0; count -= BATCH, partials += BATCH * this->elements) {
      State batch[BATCH];
#pragma unroll
      for (int at = 0; at < BATCH; ++at) batch[at] = at < count ? partials[at * this->elements] : State{};
#pragma unroll
      for (int at = 0; at < BATCH; ++at) {
        if (at < count) partials[at * this->elements] = state = Fold::join(state, batch[at]);
      }
    }
  }
};

}  // namespace seq
