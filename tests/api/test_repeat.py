"""A call that is repeated on a GPU reuses its launches."""

import threading

import numpy as np
import pytest

from seqtool import Chain, Ragged
from seqtool.api.collate import Collate
from seqtool.api.repeat import Repeat
from seqtool.data.types import Schema
from seqtool.options.run import RunOptions
from seqtool.plan.plan import make_plan
from tests.api.stand_in import put_tensors_on_the_emulator

torch = pytest.importorskip("torch")
PAD = "pad --eos 9 --to 4 --overflow truncate"
BATCHES = [[[1, 2, 3, 4, 5], [6]], [[], [7, 8]], [[], []]]


def ragged_of(rows, device, dtype=torch.int16):
    return Ragged(
        torch.tensor([cell for row in rows for cell in row], dtype=dtype, device=device), list(map(len, rows))
    )


def padded(rows):
    return [[*row[:3], 9, 0, 0, 0][:4] for row in rows]


def check_calls(call, has_mask, device):
    for rows in BATCHES:
        result = call(ragged_of(rows, device))
        if has_mask:
            assert list(result) == ["values", "m"] and result["values"].tolist() == padded(rows)
            assert result["m"].tolist() == [[int(at <= len(row)) for at in range(4)] for row in rows]
        else:
            assert result.dense().tolist() == result.tolist() == padded(rows)
            assert (len(result), result.lengths.tolist(), result.values.dtype) == (2, [4, 4], torch.int16)
            assert Chain.parse("slice --first 1")(result).values.tolist() == [row[0] for row in padded(rows)]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["emulated"], indirect=True)
@pytest.mark.parametrize("mask", ["", " --mask-as m"])
def test_the_launches_in_the_emulator(device, monkeypatch, mask):
    gpu, like = put_tensors_on_the_emulator(monkeypatch), ragged_of(BATCHES[0], "cpu")
    plan = make_plan(Chain.parse(PAD + mask).verbs, Schema({"values": like._column.type}, {}, {}), RunOptions())
    repeat = Repeat(Collate.of(gpu, plan, 2), like, lambda: 0)
    check_calls(repeat, mask, "cpu")
    assert repeat(ragged_of(BATCHES[0], "cpu", torch.int32)) is None


@pytest.mark.gpu
@pytest.mark.parametrize("mask", ["", " --mask-as m"])
def test_repeated_calls(mask):
    chain = Chain.parse(PAD + mask)
    check_calls(chain, mask, "cuda")
    check_calls(chain, mask, "cuda")


@pytest.mark.gpu
def test_a_repeated_call_follows_the_stream_the_type_and_the_thread():
    chain, ragged = Chain.parse(PAD), ragged_of(BATCHES[0], "cuda")
    chain(ragged)
    ragged.values.add_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        ragged.values.add_(1)
        assert chain(ragged).dense().tolist() == [[2, 3, 4, 9], [7, 9, 0, 0]]
    assert chain(ragged_of(BATCHES[0], "cuda", torch.float32)).dense().tolist() == padded(BATCHES[0])
    results = []
    thread = threading.Thread(target=lambda: results.append(chain(ragged).dense().cpu()))
    thread.start()
    thread.join()
    assert np.array_equal(results, [[[2, 3, 4, 9], [7, 9, 0, 0]]])
