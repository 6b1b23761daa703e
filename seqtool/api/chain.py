"""A chain of verbs: the way in for Python."""

import dataclasses
import functools
import os
import shlex
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

from seqtool.devices import choose
from seqtool.engine.report import Report
from seqtool.engine.runner import Destination, Observer
from seqtool.engine.warning import warn
from seqtool.errors import UsageError, did_you_mean
from seqtool.jobs.run import explain_job, run_job
from seqtool.options.run import PathLike, RunOptions
from seqtool.syntax import grammar
from seqtool.verbs.base import Verb

if TYPE_CHECKING:
    from seqtool.api.call import Caller


class Chain:
    """Steps that run one after another, fused where they can be.

    >>> Chain.parse("slice --last 50 then pad --to 50 --side left")
    >>> Chain(Slice(last=50), Pad(to=50, side="left"))
    """

    def __init__(self, *verbs: Verb) -> None:
        if strangers := [verb for verb in verbs if not isinstance(verb, Verb)]:
            raise UsageError(f"a chain is made of verbs, not {strangers[0]!r}", hint="For text, use Chain.parse.")
        self.verbs = verbs
        self._recipes: tuple[str, ...] = ()  # which no run may replace

    @classmethod
    def parse(cls, steps: str | Sequence[str]) -> "Chain":
        """Make a chain of steps as the command line spells them, joined by `then`."""
        try:
            line = grammar.parse(grammar.split(steps) if isinstance(steps, str) else steps)
        except grammar.HelpWanted:
            raise UsageError("--help is no option of a step") from None
        return cls(*grammar.with_default_columns(line.verbs, line.default_columns))

    @classmethod
    def from_recipe(cls, path: PathLike) -> "Chain":
        """Make a chain from a text file with a step a line."""
        from seqtool.syntax.recipe import read_recipe

        chain = cls(*read_recipe(os.fspath(path)))
        chain._recipes = (os.path.abspath(path),)
        return chain

    def run(
        self,
        inputs: PathLike | Sequence[PathLike],
        output: PathLike | Destination,
        *,
        observer: Observer | None = None,
        **options: Any,
    ) -> Report:
        """Read files, folders or globs, and write `output` whole or not at all.

        The keywords are the command's run options, such as `keep`, `device` or `max_dropped`. An output that ends
        in a slash is a folder of shards; give it as text, since a `Path` drops the slash. The report's warnings
        are also raised, as `SeqtoolWarning`.
        """
        settings = run_options(options)
        try:
            report = run_job(self.verbs, path_list(inputs), output, settings, observer or Observer(), self._recipes)
        finally:
            # The caller may go on to train on the GPU.
            if settings.device != "cpu":
                choose.release_idle_memory()
        warn(report.warnings)
        return report

    def explain(self, inputs: PathLike | Sequence[PathLike], output: PathLike = "-", **options: Any) -> str:
        """Return the checked plan and the output's schema. No row is read."""
        return explain_job(self.verbs, path_list(inputs), os.fspath(output), run_options(options))

    def __call__(self, data: Any, *, seed: int | None = None, **options: Any) -> Any:
        """Run on data in memory, and return the result in the same kind.

        A `Ragged`, an array of shape (rows, length, ...) or a dict of those is worked on where it is, on the caller's
        CUDA stream. A lone one is the column `values`, and a result of several columns is a dict. Anything with
        `__arrow_c_stream__`, such as a Polars or pandas frame, gives a pyarrow Table. A list of rows or of dicts,
        as a collate function gets, and a jagged nested tensor are taken too. Gradients flow back to tensors.

        Each call draws new random numbers. With a `seed` they repeat, and with 0 they are those of `run`.
        """
        return self._caller(data, run_options(options) if options else None, seed)

    def batches(
        self,
        inputs: PathLike | Sequence[PathLike],
        rows: int = 256,
        *,
        rank: int = 0,
        world_size: int = 1,
        seed: int = 0,
        split_workers: bool | None = None,
        **options: Any,
    ) -> Generator[dict[str, Any], None, None]:
        """Yield dicts of columns with `rows` rows each; the last, or with ranks the last two, may be short.

        A column of a fixed size is one array and a ragged one a `Ragged`: of CuPy with `device="cuda"`, else of NumPy.
        Text stays a pyarrow array. Of the result's rows, this gets every `world_size`-th, from the `rank`-th, and every
        rank gets the same number of batches. All ranks need the same `seed`; with 0 the values are those of `run`.

        The workers of a DataLoader take the batches in turn if they all ask for the same, and else each gets all that
        it asks for. `split_workers` states which, so that they need not compare.
        """
        from seqtool.api.batches import batches
        from seqtool.api.dealing import Deal
        from seqtool.api.draws import salt_of

        settings = dataclasses.replace(run_options(options), output_cells="arrays where even")
        if settings.device == "auto":
            settings = dataclasses.replace(settings, device="cpu")
        return batches(
            self.verbs, path_list(inputs), Deal(rows, rank, world_size), settings, salt_of(seed), split_workers
        )

    @functools.cached_property
    def _caller(self) -> "Caller":
        from seqtool.api.call import Caller

        return Caller(self.verbs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the verbs without the cached plans, as for a DataLoader's workers."""
        return type(self), self.verbs

    def __str__(self) -> str:
        return " then ".join(shlex.join(verb.words()) for verb in self.verbs)

    def __repr__(self) -> str:
        return f"Chain({', '.join(map(repr, self.verbs))})"


def run_options(keywords: dict[str, Any]) -> RunOptions:
    known = [option.field for option in RunOptions.options()]
    for name in keywords.keys() - set(known):
        raise UsageError(f"unknown option {name!r}", hint=f"{did_you_mean(name, known)}There are: {', '.join(known)}.")
    return RunOptions(**keywords)


def path_list(inputs: PathLike | Sequence[PathLike]) -> list[str]:
    paths = [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    # A set has another order in each process, so ranks would lose rows and repeat others.
    return sorted(paths) if isinstance(inputs, set | frozenset) else paths
