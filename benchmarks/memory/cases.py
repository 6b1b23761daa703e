"""The jobs that press hardest on the budget. Each makes its input, and says what the command must write."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROW_CELLS = 1000
PAD = ("pad", "--bos", "1", "--eos", "2")
FILTER = "filter --where len(x)>0"


class Case(NamedTuple):
    words: tuple
    rows: int
    cells: int
    total: int  # of the cells
    output: str = "out.parquet"
    is_read_slowly: bool = False
    piped: Path | None = None  # an input that the command gets through a FIFO


def lists(values, length):
    return pa.LargeListArray.from_arrays(np.arange(0, len(values) + 1, length), values)


def padded(source, values, length):
    rows = len(values) // length
    return Case((*PAD, source), rows, len(values) + 2 * rows, int(values.sum(dtype=np.int64)) + 3 * rows)


def one_row_group(folder, scale):
    """300 M cells in a single Parquet row group."""
    values = np.random.default_rng(0).integers(0, 50_000, int(300_000 * scale) * ROW_CELLS, np.int32)
    if not (path := folder / "group.parquet").exists():
        pq.write_table(pa.table({"x": lists(values, ROW_CELLS)}), path, row_group_size=len(values))
    return padded(path, values, ROW_CELLS)


def one_batch(folder, scale, name="batch.arrow", compression="zstd"):
    """300 M cells in a single compressed Arrow batch."""
    values = np.random.default_rng(0).integers(0, 50_000, int(300_000 * scale) * ROW_CELLS, np.int32)
    if not (path := folder / name).exists():
        table, new = pa.table({"x": lists(values, ROW_CELLS)}), pa.ipc.new_file if compression else pa.ipc.new_stream
        with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
            writer.write(table)
    return padded(path, values, ROW_CELLS)


def piped_batch(folder, scale):
    """The same batch, plain, through a pipe."""
    case = one_batch(folder, scale, "batch.arrows", None)
    return case._replace(words=case.words[:-1], piped=case.words[-1])


def densify(folder, scale):
    """Four int32 indices a row become 16,000 bytes: a thousandfold."""
    rows, quarter = int(100_000 * scale), 4000
    indices = np.random.default_rng(0).integers(0, quarter, (rows, 4), np.int32) + np.arange(4, dtype="i4") * quarter
    pq.write_table(pa.table({"i": lists(indices.ravel(), 4)}), path := folder / "sparse.parquet")
    words = ("densify", "--indices", "i", "--width", 4 * quarter, "--keep", "dense", path)
    return Case(words, rows, rows * 4 * quarter, rows * 4)


def slow_reader(folder, scale):
    """The same 300 M cells into a pipe whose reader dawdles."""
    return one_row_group(folder, scale)._replace(output="out.arrows", is_read_slowly=True)


def json_lines(folder, scale):
    """30 M cells written as text."""
    (own := folder / "text").mkdir(exist_ok=True)
    return one_row_group(own, scale / 10)._replace(output="out.jsonl")


def many_files(folder, scale):
    """10,000 Parquet files, read as one table."""
    values = np.random.default_rng(0).integers(0, 50_000, (int(10_000 * scale), 10 * ROW_CELLS), np.int32)
    if not (shards := folder / "shards").exists():
        shards.mkdir()
        for number, own in enumerate(values):
            pq.write_table(pa.table({"x": lists(own, ROW_CELLS)}), shards / f"{number:05}.parquet")
    return padded(shards, values.ravel(), ROW_CELLS)


def many_shards(folder, scale):
    """The same files, each with an output of its own."""
    return many_files(folder, scale)._replace(output="out/")


def best_fit(folder, scale):
    """Buffers of 160 MB, whose rows of 2,000 and 6,000 cells fill packed rows in pairs. Positions double them."""
    pairs, width = max(1, int(15_000 * scale)), 8000
    values = np.random.default_rng(0).integers(0, 50_000, pairs * width, np.int32)
    if not (path := folder / "documents.parquet").exists():
        offsets = np.append(0, np.cumsum(np.tile([width // 4, 3 * width // 4], pairs)))
        pq.write_table(pa.table({"x": pa.LargeListArray.from_arrays(offsets, values)}), path, row_group_size=2000)
    words = ("pack", "--to", width, "--strategy", "best-fit", "--positions-as", "at", path)
    return Case(words, pairs, len(values), int(values.sum(dtype=np.int64)))


def shuffle(folder, scale):
    """The plain batch's rows in a random order."""
    case = one_batch(folder, scale, "batch.arrows", None)
    return case._replace(words=("shuffle", "then", *case.words))


def piped_shuffle(folder, scale):
    """The same through a pipe, whose number of rows is not known beforehand."""
    case = piped_batch(folder, scale)
    return case._replace(words=("shuffle", "then", *case.words))


def chain_into_stalled_pipe(folder, steps, rows):
    """Return the case of steps that keep every cell, in rows of the same length, for a reader that dawdles."""
    values = np.random.default_rng(0).integers(0, 50_000, rows * ROW_CELLS, np.int32)
    if not (path := folder / f"rows-{rows}.parquet").exists():
        pq.write_table(pa.table({"x": lists(values, ROW_CELLS)}), path, row_group_size=2000)
    words = (*" then ".join(steps).split(), path)
    return Case(words, rows, len(values), int(values.sum(dtype=np.int64)), "out.arrows", is_read_slowly=True)


def long_chain(folder, scale):
    """64 steps, of which every other ends a parallel map, on 200 M cells."""
    return chain_into_stalled_pipe(folder, [FILTER, "reverse"] * 32, int(200_000 * scale))


def mixed_chain(folder, scale):
    """64 steps, among them those that make new rows or carry state from chunk to chunk."""
    rows = int(200_000 * scale)
    halve, join = f"window --size {ROW_CELLS // 2}", f"pack --to {ROW_CELLS}"
    steps = [halve, "reverse", join, f"head -n {rows}", FILTER, halve, f"{join} --strategy best-fit", "reverse"]
    return chain_into_stalled_pipe(folder, steps * 8, rows)


def longest_chain(folder, scale):
    """The limit of 1,000 steps, on 10 M cells. It shows what the threads and the stages themselves take."""
    return chain_into_stalled_pipe(folder, [FILTER, "reverse"] * 500, int(10_000 * scale))


CASES = {
    "one-row-group": one_row_group,
    "one-batch": one_batch,
    "piped-batch": piped_batch,
    "densify": densify,
    "slow-reader": slow_reader,
    "json-lines": json_lines,
    "many-files": many_files,
    "many-shards": many_shards,
    "best-fit": best_fit,
    "shuffle": shuffle,
    "piped-shuffle": piped_shuffle,
    "long-chain": long_chain,
    "mixed-chain": mixed_chain,
    "longest-chain": longest_chain,
}
