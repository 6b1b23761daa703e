"""The parsers under AddressSanitizer. SEQTOOL_FUZZ_ROUNDS and SEQTOOL_FUZZ_SEED make it a longer or another run."""

import itertools
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.devices.cpu import HOST
from seqtool.devices.gpu import kernel_folder
from seqtool.formats.parquet import tables
from tests.formats.parquet.lists import tokens

SANITIZED = ("-std=c++17", "-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def seed_files(folder):
    cell = [[1, None, 3], [4, 5, 6]]
    columns = [
        tokens(12, 20, vocabulary=40),
        tokens(60, 2, vocabulary=3),
        pa.array([[1, None, 2] * 5, None, [], [7] * 40] * 3, pa.list_(pa.int64())),
        pa.array(
            [[cell, None, [None, [7, 8, 9]]], None, [], [cell] * 4], pa.list_(pa.list_(pa.list_(pa.int32(), 3), 2))
        ),
    ]
    choices = itertools.product(columns, ["1.0", "2.0"], [(True, "none"), (False, "none"), (False, "snappy")])
    for number, (column, version, (use_dictionary, compression)) in enumerate(choices):
        options = {"use_dictionary": use_dictionary, "compression": compression, "data_page_version": version}
        options |= {"write_page_checksum": number % 5 == 0, "data_page_size": 100, "write_batch_size": 50}
        pq.write_table(pa.table({"a": column}), path := folder / f"{number}.parquet", store_schema=False, **options)
        yield path


@pytest.mark.slow
def test_changed_files_stay_within_their_bytes(tmp_path):
    program, source = tmp_path / "fuzz", Path(__file__).with_name("fuzz.cpp")
    subprocess.run(
        [os.environ.get("CXX", "c++"), *SANITIZED, f"-I{kernel_folder()}", source, "-o", program], check=True
    )
    seed, rounds = os.environ.get("SEQTOOL_FUZZ_SEED", "0"), int(os.environ.get("SEQTOOL_FUZZ_ROUNDS", "200000"))
    command = [program, seed, str(rounds), *seed_files(tmp_path)]
    # The leak checker cannot work in some containers, and these parsers allocate nothing.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60 + rounds / 1000)
    assert done.returncode == 0, done.stderr[-4000:]
    footers, *deeper = map(int, done.stdout.split())
    assert footers < rounds and min(deeper) > rounds / 50, "changed files should reach every parser"


def test_the_snappy_walk_accepts_just_what_snappy_decodes():
    random, codec, verdicts = np.random.default_rng(0), pa.Codec("snappy"), []
    data = tokens(20, 20, vocabulary=9).values.to_numpy().tobytes() + random.bytes(300)
    sound = codec.compress(data, asbytes=True)
    for _ in range(3000):
        stream = bytearray(sound)
        stream[random.integers(2, len(stream))] = random.integers(256)
        pages = tables.table(tables.PAGE, 1, codec=tables.SNAPPY, plain=len(data), size=len(stream))
        pages["at"] = HOST.address(stream)
        HOST.for_each("CheckSnappy", 1, pages, 1, fault := np.zeros(1, np.uint64))
        try:
            verdicts.append(bool(codec.decompress(stream, len(data))))
        except OSError:
            verdicts.append(False)
        assert verdicts[-1] == (not fault[0])
    assert 300 < sum(verdicts) < 2700
