"""seqtool gives the results that were recorded from Caffe2 and Paddle, and refuses what they leave unsafe."""

import json
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import seqtool
from seqtool import Chain, DataError, Ragged, UsageError
from tests.reference.table import same

FILES = sorted((Path(__file__).parent / "conformance").glob("*.jsonl"))
MAKE_NO_TABLE = {"BatchGather-s09-error", "BooleanMask-s09-error", "Gather-s20-error", "SequenceMask-s40-error"}


def decoded(arrays):
    return {
        name: np.array([float(it) if isinstance(it, str) else it for it in spec["data"]], spec["dtype"]).reshape(
            spec["shape"]
        )
        for name, spec in arrays.items()
    }


def as_arrow(array, lengths=None):
    """Each entry of the first axis is a row, or with `lengths` a cell."""
    column = pa.array(array.ravel())
    for axis in reversed(range(1, array.ndim)):
        kind = pa.list_(column.type, array.shape[axis])
        column = pa.Array.from_buffers(kind, math.prod(array.shape[:axis]), [None], children=[column])
    return column if lengths is None else pa.LargeListArray.from_arrays(Ragged(array, lengths).offsets, column)


def flattened(column):
    while hasattr(column.type, "value_type"):
        column = column.flatten()
    return column


class NoTable(Exception):
    """The inputs differ in their rows, so they cannot be put to seqtool at all."""


class Operators:
    """Each method takes an operator's inputs and arguments, and gives its outputs, each as flat values."""

    def __init__(self, **options):
        self.options = options

    def run(self, verbs, **columns):
        chain = Chain.parse(verbs) if isinstance(verbs, str) else Chain(verbs)
        if len({len(column) for column in columns.values()}) > 1:
            raise NoTable
        table = chain(pa.table(columns), **self.options)
        return {name: table[name].combine_chunks() for name in table.column_names}

    def _ends(self, padding_width=1, end_padding_width=-1):
        return {"before": padding_width, "after": padding_width if end_padding_width < 0 else end_padding_width}

    def _resized(self, verb, data, lengths):
        rows = self.run(verb, x=as_arrow(data, [len(data)] if lengths is None else lengths))["x"]
        return {"out": rows, "lengths_out": rows.value_lengths().cast("int32")}

    def AddPadding(self, data, lengths=None, start_padding=None, end_padding=None, **widths):
        fill, after_fill = (
            cell if cell is None or cell.size != math.prod(data.shape[1:]) else cell.reshape(data.shape[1:])
            for cell in (start_padding, end_padding)
        )
        return self._resized(seqtool.Pad(fill=fill, after_fill=after_fill, **self._ends(**widths)), data, lengths)

    def RemovePadding(self, data, lengths=None, **widths):
        return self._resized(seqtool.Unpad(**self._ends(**widths)), data, lengths)

    def GatherPadding(self, data, lengths, **widths):
        apart, joined = (
            self.run(seqtool.GatherPad(combine=it, **self._ends(**widths)), x=as_arrow(data, lengths))
            for it in (False, True)
        )
        return {"start_sum": apart["x_before"], "end_sum": apart["x_after"], "sum": joined["x"]}

    def BatchSparseToDense(self, lengths, indices, values, shape_like=None, dense_last_dim=None, default_value=0):
        width = shape_like.shape[1] if dense_last_dim is None and shape_like is not None else dense_last_dim
        verb = seqtool.Densify(indices="i", values="v", width=width, fill=default_value, duplicates="last")
        return self.run(verb, i=as_arrow(indices, lengths), v=as_arrow(values, lengths))

    def BatchDenseToSparse(self, lengths, indices, dense):
        return {"values": self.run("gather -c x --indices i", x=as_arrow(dense), i=as_arrow(indices, lengths))["x"]}

    def Gather(self, data, indices, axis=0, wrap_indices=None, match_outer=False):
        shared = {"wrap": axis == 0 if wrap_indices is None else wrap_indices, "as_": "out"}
        if match_outer:
            verb = seqtool.Gather(columns="x", indices="i", axis=axis, **shared)
            return self.run(verb, x=as_arrow(data), i=as_arrow(indices))
        if axis in (0, -data.ndim):
            return self.run(seqtool.Gather(table=data, indices="i", **shared), i=as_arrow(np.atleast_1d(indices)))
        return self.run(seqtool.Gather(at=indices, axis=axis, **shared), x=as_arrow(data))

    def BatchGather(self, data, indices, match_outer=False):
        return self.Gather(data, indices, 1, False, match_outer)

    def BooleanMask(self, data, mask):
        return self.run("filter --where m --indices-as indices", out=as_arrow(data), m=as_arrow(mask))

    def SequenceMask(
        self, data, mode, axis=1, batch=None, repeat_from_axis=None, radius=10, fill_val="-inf", grad=False, **numbers
    ):
        axis %= data.ndim
        edges = (
            0,
            0 if batch is None else batch % data.ndim + 1,
            axis,
            (repeat_from_axis or 0) % data.ndim or data.ndim,
        )
        is_plain = axis > 0 and batch is None and repeat_from_axis is None
        if not is_plain:
            sizes = [
                math.prod(data.shape[start:stop]) for start, stop in zip(edges, (*edges[1:], data.ndim), strict=True)
            ]
            data, axis = data.reshape(sizes), 2
        options = {"mode": mode, "axis": axis, "flat": is_plain, "fill": 0 if grad else fill_val}
        columns = {"out": as_arrow(data)}
        for name, given in numbers.items():
            shape = data.shape[:axis] if is_plain else data.shape[1:2]
            if given.size < math.prod(shape):
                raise NoTable
            columns["n"] = as_arrow(
                np.broadcast_to(given.ravel()[: math.prod(shape)].reshape(shape), data.shape[:axis])
            )
            options |= {name: "n", "radius": radius if name == "centers" else None}
        return self.run(seqtool.Mask(columns="out", **options), **columns)

    def Roll(self, x, shifts, axis, inverse=False):
        return self.run(
            seqtool.Roll(by=shifts, axis="flat" if axis is None else axis, inverse=inverse), out=as_arrow(x)
        )

    def RollGrad(self, out_grad, **arguments):
        return {"x_grad": self.Roll(out_grad, inverse=True, **arguments)["out"]}

    def PackSegments(self, lengths, data, max_length="longest", pad_minf=False, return_presence_mask=False):
        fill = "-inf" if pad_minf and data.dtype.kind == "f" else 0
        padded = self.run(
            seqtool.Pad(to=max_length, overflow="truncate", fill=fill, mask_as="m"), out=as_arrow(data, lengths)
        )
        return {"out": padded["out"], "presence_mask": flattened(padded["m"]).cast("bool")}

    def UnpackSegments(self, lengths, data, max_length=None):
        return self.run(
            "slice --first n" if max_length else "unpad --lengths n", out=as_arrow(data), n=as_arrow(lengths)
        )

    def ReversePackedSegs(self, data, lengths):
        rows = self.run("unpad --lengths n then reverse", x=as_arrow(data.swapaxes(0, 1)), n=as_arrow(lengths))["x"]
        out = data.copy()
        for number, row in enumerate(rows.to_pylist()):
            out[: len(row), number] = np.array(row, data.dtype).reshape(len(row), *data.shape[2:])
        return {"out": as_arrow(out)}

    def _reduced(self, name, data, lengths):
        # Where seqtool has a null for an empty row, Caffe2 has zeros.
        return self.run(f"set 'out=where(len(x) > 0, {name}(x), 0)'", x=as_arrow(data, lengths))

    def LengthsSum(self, data, lengths):
        return self.run("set out=sum(x)", x=as_arrow(data, lengths))

    def LengthsMean(self, data, lengths):
        return self._reduced("mean", data, lengths)

    def LengthsMax(self, data, lengths):
        return self._reduced("max", data, lengths)


def is_upstream_only(case):
    """Its oddities, and its limits on arguments that have no counterpart."""
    limited = case["op"] == "UnpackSegments" or {"batch", "repeat_from_axis"} & case["args"].keys()
    return "quirk" in case["id"] or ("error" in case and bool(limited))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_recorded_results(request, device, path):
    cases = [case for case in map(json.loads, path.read_text().splitlines()) if not is_upstream_only(case)]
    if request.node.callspec.params["device"] == "emulated":
        cases = cases[::5]
    assert cases
    for case in cases:
        for chunk_rows in (None, 2):
            operator = getattr(Operators(device=device, chunk_rows=chunk_rows), case["op"])
            arguments = decoded(case["inputs"]) | case["args"]
            if "error" in case:
                with pytest.raises(NoTable if case["id"] in MAKE_NO_TABLE else (UsageError, DataError)):
                    operator(**arguments)
                continue
            results = operator(**arguments)
            for name, want in decoded(case["outputs"]).items():
                got = flattened(results[name])
                assert got.type == pa.from_numpy_dtype(want.dtype), case["id"]
                assert same(got.to_pylist(), want.ravel().tolist()), case["id"]


FOUR = np.arange(4, dtype=np.float32)
UNSAFE = {
    "lengths that leave values over": ("AddPadding", {"data": FOUR, "lengths": [1, 2]}, "add up to 3"),
    "one row too short to unpad": ("RemovePadding", {"data": FOUR, "lengths": [3, 1]}, "row 1.*has 1 cells"),
    "one row too short to sum": ("GatherPadding", {"data": FOUR, "lengths": [1, 3]}, "row 0.*has 1 cells"),
    "a negative index to densify": (
        "BatchSparseToDense",
        {"lengths": [2, 2], "indices": np.array([0, 1, -1, 2]), "values": FOUR, "dense_last_dim": 3},
        r"row 1.*index -1 is outside \[0, 3\)",
    ),
    "a negative index to pick": (
        "BatchDenseToSparse",
        {"lengths": [0, 1], "indices": np.array([-1]), "dense": FOUR.reshape(2, 2)},
        "row 1.*index -1",
    ),
    "a bad index after the first row": (
        "BatchGather",
        {"data": FOUR.reshape(2, 2), "indices": np.array([[0], [2]]), "match_outer": True},
        r"row 1.*index 2 is outside \[0, 2\)",
    ),
    "an index into an empty axis": ("BatchGather", {"data": np.zeros((2, 0)), "indices": np.array([0])}, "index 0"),
    "a length beyond the row": (
        "UnpackSegments",
        {"lengths": np.array([1, 3]), "data": FOUR.reshape(2, 2)},
        "row 1.*length 3",
    ),
}


@pytest.mark.parametrize("name", UNSAFE)
def test_what_upstream_leaves_unsafe_is_refused(device, name):
    operator, arguments, message = UNSAFE[name]
    with pytest.raises(DataError, match=message):
        getattr(Operators(device=device), operator)(**arguments)


def test_packing_no_values_gives_fills(device):
    packed = Operators(device=device).PackSegments([0, 0], FOUR[:0], max_length=2)
    assert packed["out"].to_pylist() == [[0, 0], [0, 0]]
