"""The usual hand-written kernel for ragged rows: one block for each row, after a scan of the new lengths."""

import functools

SOURCE = """
#define where(test, a, b) ((test) ? (a) : (b))
extern "C" __global__ void move(const long long* from, const long long* to, const int* counts,
                                const {unit}* values, {unit}* out) {{
  long long start = from[blockIdx.x], target = to[blockIdx.x];
  int n = from[blockIdx.x + 1] - start, k = counts[blockIdx.x];
  long long units = (to[blockIdx.x + 1] - target) * {units};
  for (long long at = threadIdx.x; at < units; at += blockDim.x) {{
    int j = at / {units}, source = {source};
    bool is_real = source >= 0 && source < n;
    out[target * {units} + at] = is_real ? values[(start + source) * {units} + at % {units}] : {unit}{{}};
  }}
}}
"""
UNITS = {1: "char", 2: "short", 4: "int", 8: "longlong1", 512: "uint4"}


@functools.cache
def _kernel(source, cell_bytes):
    import cupy

    return cupy.RawKernel(SOURCE.format(unit=UNITS[cell_bytes], units=max(1, cell_bytes // 16), source=source), "move")


def block_per_row(data, length, source, cells):
    """It is told the result's size, so it never waits for the scan."""
    xp = data.xp
    lengths = eval(length, {"max": xp.maximum, "n": data.lengths, "k": data.three_quarters})
    offsets = data.offsets if length == "n" else xp.offsets(lengths)
    out = data.values.new_empty(cells, *data.cell_shape)
    arrays = (data.offsets, offsets, data.three_quarters, data.values, out)
    threads = 256 if data.cells * max(1, data.cell_bytes // 16) > 200 * data.rows else 32
    _kernel(source, data.cell_bytes)((data.rows,), (threads,), tuple(array.data_ptr() for array in arrays))
    return out
