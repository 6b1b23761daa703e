"""Each way that the GPU's length pass, cell pass and reductions can take, against the CPU's results.

A kernel is compiled for its chain and not for its data, so each chain meets rows of every shape.
"""

import numpy as np
import pytest

from seqtool.compute import tuning
from seqtool.compute.layout import Rows, Status
from seqtool.compute.move import measure, move
from seqtool.compute.reduce import reduce_rows
from seqtool.compute.steps import Counting, Move
from seqtool.data.column import offsets_of
from seqtool.devices import choose
from seqtool.devices.cpu import HOST
from tests.conftest import on_gpus

pytestmark = on_gpus

ROWS = 1500
LENGTHS = {
    "short": lambda random: random.poisson(4, ROWS),
    "mostly empty": lambda random: random.poisson(9, ROWS) * (random.random(ROWS) < 0.1),
    "long runs": lambda random: (
        random.integers(0, 4, ROWS) + random.integers(30, 200, ROWS) * (random.random(ROWS) < 0.1)
    ),
    # Too many cells in a tile to stage, once a chain cuts them.
    "long": lambda random: random.integers(0, 700, ROWS) * (np.arange(ROWS) < 150),
    "giants": lambda random: np.where(np.arange(ROWS) % 700 == 0, 17_001, random.poisson(2, ROWS)),
    "one row": lambda random: np.array([5]),
}
# An operand that is a dtype stands for a column of it.
OPERANDS = {
    "Require": [(0, 150), (1, 2**31)],
    "First": [(5, 0), (45, 0), ("int8", 0), (2, 1)],
    "Last": [(3, 0), (70, 0), ("uint16", 0)],
    "Range": [(1, -1), (-50, 2**62), ("int64", 60), (2, "int16")],
    "Trim": [(1, 0), (0, 2)],
    "Prepend": [(1, 0), (3, 0), (35, 0)],
    "Append": [(1, 0), (2, 0)],
    "FillLeft": [(7, 1), (0, 4)],
    "FillRight": [(6, 1), (0, 8)],
    "Reverse": [(0, 0)],
    "Rotate": [(1, 0), (-40, 1), ("int32", 0), ("uint64", 1)],
    "Shift": [(2, 0), (37, 1), ("int64", 1)],
    "KeepBefore": [("int64", 0), (Counting(7, wraps=True), 1)],
    "KeepFrom": [(2, 0), (Counting(-700), -3)],
    "KeepAround": [("uint64", 2), (Counting(50, wraps=True), 40)],
}
FILLING = ("Prepend", "Append", "Fill", "Shift", "Keep")


@pytest.fixture
def gpu(device, monkeypatch):
    """With `launched`, the kernels that the test has started."""
    gpu = choose.start_gpu(device, None).result()
    launch, launched = gpu.launch, set()

    def noting(kernel, *arguments, **keywords):
        launched.add(kernel)
        launch(kernel, *arguments, **keywords)

    monkeypatch.setitem(vars(gpu), "launch", noting)
    monkeypatch.setitem(vars(gpu), "launched", launched)
    with gpu.working():
        yield gpu


def has_launched(gpu, name):
    return any(kernel.startswith(f"{name}<") for kernel in gpu.launched)


def random_cells(random, count, size):
    return random.integers(0, 256, (count, size), np.uint8)


def moves_of(random, steps, rows, size):
    def operand(given):
        if not isinstance(given, str):
            return given
        limits = np.iinfo(given)
        # Some operators refuse these.
        rare = np.array([limits.min, limits.max, max(limits.min, -1), max(limits.min, -9)], given)
        return np.where(random.random(rows) < 0.05, random.choice(rare, rows), random.integers(0, 60, rows, given))

    def fill(op):
        return np.tile(random_cells(random, 1, size)[0], 16) if op.startswith(FILLING) else None

    return [Move(op, operand(a), operand(b), fill(op)) for op, a, b in steps]


def source_of(random, kind, lengths):
    """The rows, and how many cells they lie among."""
    if kind == "EvenRows":
        return Rows(len(lengths), width=(width := int(lengths.mean()) + 1)), len(lengths) * width
    offsets = offsets_of(lengths)
    if kind == "OffsetRows":
        return Rows.between(offsets), int(offsets[-1])
    order = random.permutation(len(lengths))
    return Rows(len(lengths), starts=offsets[order], ends=offsets[order + 1]), int(offsets[-1])


def on(device, fields):
    return [device.put(it) if isinstance(it, np.ndarray) else it for it in fields]


def passes(device, source, null_rows, moves, values, skipped, width):
    """The fault, the counts, the offsets and the cells."""
    source, moves = Rows(*on(device, source)), [Move(*on(device, it[:3]), it.fill) for it in moves]
    null_rows, values = on(device, [null_rows, values])
    measured = measure(device, source, null_rows, moves, width)
    offsets = device.get(measured.offsets)
    # The room to spare is what a GPU has, which does not wait for the total.
    out = move(device, source, measured.rows, values[skipped:], moves, int(offsets[-1]) + 50 * (width is None))
    return measured.refusal, measured.cells, offsets, device.get(out)[: offsets[-1]]


def compare(gpu, steps, size, kind="OffsetRows", width=None, has_nulls=False, seed=0):
    """`width` is that of every row that the steps do not refuse."""
    random = np.random.default_rng(seed)
    for shape, make in LENGTHS.items():
        source, cells = source_of(random, kind, make(random))
        moves, skipped = moves_of(random, steps, source.rows, size), int(random.integers(0, 16))
        null_rows = (random.random(source.rows) < 0.2).astype(np.uint8) if has_nulls else None
        job = (source, null_rows, moves, random_cells(random, skipped + cells, size), skipped, width)
        (refusal, counts, offsets, got), want = passes(gpu, *job), passes(HOST, *job)
        case = f"{steps} on {shape} {kind} of {size} bytes"
        assert refusal == want[0], case
        assert refusal is not None or counts == want[1], case
        if width is None:
            np.testing.assert_array_equal(offsets, want[2], case)
        else:
            # A refused row has cells here, which mean nothing.
            np.testing.assert_array_equal(offsets, np.arange(source.rows + 1) * width, case)
            got = got[np.repeat(np.diff(want[2]) > 0, width)]
        np.testing.assert_array_equal(got, want[3], case)


ROTATE, REVERSE = ("Rotate", "int32", 0), ("Reverse", 0, 0)


def to_width(width, side="Right"):
    return [("First", width, 0), (f"Fill{side}", width, 1)]


WAYS = {
    "vectors of bytes": ("MoveEven", [ROTATE, ("Trim", 1, 0), *to_width(48, "Left"), REVERSE], 1, {"width": 48}),
    "vectors from anywhere": ("MoveEven", [REVERSE, *to_width(6)], 8, {"width": 6, "kind": "ScatteredRows"}),
    "two wraps": ("MoveShort", [ROTATE, ("Prepend", 35, 0), REVERSE, ("Rotate", -40, 1), ("Append", 2, 0)], 1, {}),
    "cut, null and refused": ("MoveShort", [("Last", "int8", 0), ("FillLeft", 0, 4)], 4, {"has_nulls": True}),
    "two fills, reversed": ("MoveShort", [("Shift", "int8", 0), ("First", 70, 0), REVERSE, ("Append", 1, 0)], 2, {}),
    "rows of one width": ("MoveShort", [("Last", "int8", 0), *to_width(41)], 2, {"width": 41, "kind": "EvenRows"}),
    "short rows from anywhere": ("MoveShort", [("KeepAround", "uint32", 20)], 16, {"kind": "ScatteredRows"}),
    "too long to spell out": ("Move", [ROTATE, ("Prepend", 1, 0), REVERSE] * 3 + to_width(8), 4, {"width": 8}),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_move_cells(gpu, way):
    kernel, steps, size, options = WAYS[way]
    compare(gpu, steps, size, **options)
    assert has_launched(gpu, kernel)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 20))])
def test_random_chains(gpu, seed):
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    steps = [(op, *one_of(*OPERANDS[op])) for op in random.choice(list(OPERANDS), random.integers(1, 6)).tolist()]
    size, kind = one_of(1, 1, 2, 2, 4, 4, 8, 16, 6), one_of("OffsetRows", "OffsetRows", "EvenRows", "ScatteredRows")
    if width := one_of(None, None, None, 5, 16, 48):
        steps += to_width(width, one_of("Left", "Right"))
    compare(gpu, steps, size, kind, width, has_nulls=width is None and one_of(False, True), seed=seed)


@pytest.mark.parametrize(("kernel", "shape", "width"), [("MoveShort", "MOVE_SHORT", 7), ("Move", "MOVE_NARROW", 259)])
def test_the_last_cells_are_written_wherever_the_last_tile_ends(gpu, monkeypatch, kernel, shape, width):
    monkeypatch.setattr(tuning, shape, getattr(tuning, shape)._replace(tile_bytes=1024))
    random = np.random.default_rng(0)
    for count in range(1, 150):
        rows, values = Rows(count, width=width), random_cells(random, count * width, 1)
        out = move(gpu, rows, rows, gpu.put(values), [Move("Reverse")], len(values))
        np.testing.assert_array_equal(gpu.get(out).reshape(count, -1), values.reshape(count, -1)[:, ::-1], str(count))
    assert has_launched(gpu, kernel)


@pytest.mark.parametrize("width", [None, 3])
def test_the_length_pass_of_many_rows(gpu, monkeypatch, width):
    monkeypatch.setattr(tuning, "MANY_ROWS", 0)
    random, tile = np.random.default_rng(0), 256 * tuning.MEASURE_ROWS_EACH
    # A warp looks back over 32 tiles at once.
    for rows in (1, tile - 1, tile, tile + 1, 34 * tile + 5):
        # The sums within a tile pass 2^32.
        offsets = offsets_of(random.integers(0, 2**31 - 1, rows) >> random.integers(0, 32, rows))
        null_rows = None if width else (random.random(rows) < 0.2).astype(np.uint8)
        moves = [Move(*step) for step in (to_width(width) if width else [("Range", 1, 2**62), ("Append", 1, 0)])]
        want = measure(HOST, Rows.between(offsets), null_rows, moves, width)
        offsets, null_rows = on(gpu, [offsets, null_rows])
        got = measure(gpu, Rows.between(offsets), null_rows, moves, width)
        assert (got.refusal, got.cells) == (None, want.cells)
        np.testing.assert_array_equal(gpu.get(got.offsets), want.offsets)
    assert all(kernel.endswith(f" {tuning.MEASURE_ROWS_EACH}, {tuning.MEASURE_BLOCKS}>") for kernel in gpu.launched)


@pytest.mark.parametrize(("how", "dtype"), [("Sum", "int8"), ("Sum", "uint16"), ("Max", "uint8")])
def test_long_rows_of_narrow_values_are_folded_from_any_alignment(gpu, how, dtype):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    offsets = offsets_of(np.append(random.integers(45, 300, 400), 70_000))
    values = random.integers(limits.min, limits.max // 2, offsets[-1], dtype)
    # Each row's largest is near one of its ends, outside the whole words or just inside.
    near = random.integers(0, 5, len(offsets) - 1)
    values[np.where(random.random(len(near)) < 0.5, offsets[:-1] + near, offsets[1:] - 1 - near)] = limits.max
    values[-60_000:] = limits.max
    result = np.int64 if how == "Sum" else dtype
    got = reduce_rows(gpu, how, gpu.put(offsets), gpu.put(values), None, result, Status(gpu, 1))
    want = {"Sum": np.add, "Max": np.maximum}[how].reduceat(values, offsets[:-1], dtype=result)
    np.testing.assert_array_equal(gpu.get(got), want)
