"""The jobs, and seqtool's command for each. A peer's recipes are in its module under peers/, by the job's name."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.files.task import BOS, EOS, FILL, Task


@dataclass(frozen=True)
class Job:
    # Formatted with the task's fields.
    about: str
    extension: str
    seqtool_words: Callable[[Task], str]


JOBS = {
    "pad": Job(
        "Cut and fill to {width}, Parquet to .npy",
        ".npy",
        lambda task: f"pad --to {task.width} --fill {FILL} --overflow truncate --keep {task.column}",
    ),
    "ends": Job(
        "Add both ends, Parquet to Parquet",
        ".parquet",
        lambda task: f"pad --bos {BOS} --eos {EOS} --compression {task.compression}",
    ),
}
