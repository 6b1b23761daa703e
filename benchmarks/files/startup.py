"""What a small CPU job costs, beside importing the two libraries that it cannot do without."""

import statistics

from benchmarks.files.measure import measure

BASELINE = "import numpy, pyarrow.parquet"
SMALL_JOB = "pad --eos 50256 --to 128 --overflow truncate --keep input_ids samples/docs.parquet"


def compare(folder, runs, cores, timeout):
    """Median wall and CPU seconds, by command. The commands take turns, after one round that fills the caches."""
    job = ["-m", "seqtool", *SMALL_JOB.split(), "-o"]
    commands = {
        f'`python -c "{BASELINE}"`': ["-c", BASELINE],
        "a small job, to .npy": [*job, str(folder / "small.npy")],
        "a small job, to Parquet": [*job, str(folder / "small.parquet")],
        "`seqtool --help`": ["-m", "seqtool", "--help"],
    }
    rounds = [{name: measure(words, cores, timeout) for name, words in commands.items()} for _ in range(runs + 1)][1:]
    return {
        name: {key: statistics.median(costs[name][key] for costs in rounds) for key in ("wall_seconds", "cpu_seconds")}
        for name in commands
    }
