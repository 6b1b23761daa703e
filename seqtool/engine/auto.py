"""Whether a GPU repays its start, for --device auto. docs/parquet.md says how the rates were measured."""

from collections.abc import Sequence
from typing import NamedTuple

from seqtool.stages.base import ChunkStage, Stage

GB = 1e9
# No job on less input repays it, so none is looked at more closely.
SMALLEST_INPUT = 16 << 20
# Making a context, and ending it.
START_SECONDS = 0.72
# Pinning the buffers for results that come back decoded.
PINNING_SECONDS = 0.2
# nvCOMP's zstd needs gigabytes of scratch space.
ZSTD_START_SECONDS = 0.3
# One core's seconds for a GB of decoded integers.
DECODE_SECONDS = 0.9
# By the output's compression. With any other the CPU still does most of the work.
ENCODE_SECONDS = {None: 2.1, "snappy": 2.1, "zstd": 3.0}
OTHER_ENCODE_SECONDS = 0.7
# What either device leaves to the CPU, for a GB that is read from a file or written to one.
FILE_SECONDS = 0.45
# What the CPU spends on a GB that crosses to the GPU decoded, or back.
CROSSING_SECONDS = 0.3
# One core's seconds for a row of Parquet, beyond its values. Half of that, its levels, stays with the CPU.
ROW_SECONDS = 130e-9
# The share of the work that more cores do not speed up.
SERIAL_SHARE = 0.07
DISK_SECONDS = 0.55
# How many cores a run on a GPU keeps busy.
CORES_BESIDE_GPU = 3


class Workload(NamedTuple):
    stored: int  # bytes of input
    integers: int  # decoded bytes of the Parquet columns of integers among them
    writes_parquet: bool
    compression: str | None = None  # of the output
    rows: int = 0


def gpu_repays(stages: Sequence[Stage], load: Workload, cores: int) -> bool:
    """Return whether the job is estimated to end sooner on a GPU, its start included."""
    stored, integers = load.stored / GB, load.integers / GB
    decoded = max(stored, integers)
    written = stored if load.writes_parquet else decoded
    steps = sum(stage.cpu_seconds for stage in stages if isinstance(stage, ChunkStage))
    encode = ENCODE_SECONDS.get(load.compression, OTHER_ENCODE_SECONDS) if load.writes_parquet else 0
    levels = load.rows * ROW_SECONDS / 2 if integers else 0
    taken_over = integers * (DECODE_SECONDS + encode) + decoded * steps + levels
    shared = (stored + written) * FILE_SECONDS + levels
    crossing = (decoded - integers + (0 if load.writes_parquet else written)) * CROSSING_SECONDS
    speed, disk = cores / (1 + (cores - 1) * SERIAL_SHARE), written * DISK_SECONDS
    codec_start = ZSTD_START_SECONDS if load.compression == "zstd" else 0
    extra_start = codec_start if load.writes_parquet else PINNING_SECONDS
    on_gpu = START_SECONDS + extra_start + max(disk, (shared + crossing) / min(speed, CORES_BESIDE_GPU))
    return on_gpu < max(disk, (shared + taken_over) / speed)
