#include "common/reduce.h"

#include <algorithm>
#include <vector>

#include "cpu/registry.h"

namespace seq {
namespace {

template <class Reducer> struct Reduce : ReduceArguments<Reducer> {
  using State = typename Reducer::State;

  // Several chains, since one step has to wait for the last.
  SEQ_FN State of_scalars(i64 at, i64 end) const {
    constexpr int CHAINS = 8;
    State total{};
    if (end - at >= 2 * CHAINS) {
      State chains[CHAINS] = {};
      for (; at + CHAINS <= end; at += CHAINS) {
        for (int chain = 0; chain < CHAINS; ++chain) chains[chain] = Reducer::join(chains[chain], Reducer::of(this->values[at + chain]));
      }
      for (State chain : chains) total = Reducer::join(total, chain);
    }
    for (; at < end; ++at) total = Reducer::join(total, Reducer::of(this->values[at]));
    return total;
  }

  void run() const {
    const i64 *offsets = this->offsets, elements = this->elements;
    std::vector<State> states(elements);
    for (i64 row = 0; row < this->rows; ++row) {
      if (elements == 1 && !this->nulls) {
        this->finish(row, row, of_scalars(offsets[row], offsets[row + 1]));
        continue;
      }
      std::fill(states.begin(), states.end(), State{});
      for (i64 first = offsets[row] * elements; first < offsets[row + 1] * elements; first += elements) {
        const auto* cell = this->values + first;
        const u8* nulls = this->nulls ? this->nulls + first : nullptr;
        State* __restrict own = states.data();
        for (i64 at = 0; at < elements; ++at) {
          if (!nulls || !nulls[at]) own[at] = Reducer::join(own[at], Reducer::of(cell[at]));
        }
      }
      for (i64 at = 0; at < elements; ++at) this->finish(row, row * elements + at, states[at]);
    }
  }
};

#define SEQ_REDUCE(T) SEQ_KERNEL(Reduce<Min<T>>) SEQ_KERNEL(Reduce<Max<T>>)
SEQ_FOR_EACH_NUMBER(SEQ_REDUCE)
#define SEQ_INTEGER_SUM(T) SEQ_KERNEL(Reduce<Sum<T, i64>>) SEQ_KERNEL(Reduce<Sum<T, f64>>)
SEQ_FOR_EACH_INTEGER(SEQ_INTEGER_SUM)
SEQ_KERNEL(Reduce<CountSet>)

}  // namespace
}  // namespace seq
