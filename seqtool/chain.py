"""A chain of verbs: the way in for Python, and all that the command line calls."""

import dataclasses
import os
import shlex
from collections.abc import Sequence
from typing import Any

from seqtool import syntax
from seqtool.engine.report import Report
from seqtool.engine.runner import Destination, Observer, Runner
from seqtool.errors import UsageError, did_you_mean
from seqtool.run_options import PathLike, RunOptions
from seqtool.verbs.base import Verb


class Chain:
    """Steps that run one after another, fused where they can be.

    >>> Chain.parse("slice --last 50 then pad --to 50 --side left")
    >>> Chain(Slice(last=50), Pad(to=50, side="left"))
    """

    def __init__(self, *verbs: Verb) -> None:
        if strangers := [verb for verb in verbs if not isinstance(verb, Verb)]:
            raise UsageError(f"a chain is made of verbs, not {strangers[0]!r}", hint="For text, use Chain.parse.")
        self.verbs = verbs

    @classmethod
    def parse(cls, steps: str | Sequence[str]) -> "Chain":
        """From steps as the command line spells them, joined by `then`."""
        try:
            line = syntax.parse(syntax.split(steps) if isinstance(steps, str) else steps)
        except syntax.HelpWanted:
            raise UsageError("--help is no option of a step") from None
        return cls(*syntax.with_default_columns(line.verbs, line.default_columns))

    @classmethod
    def from_recipe(cls, path: PathLike) -> "Chain":
        """From a text file with a step a line."""
        from seqtool.recipe import read_recipe

        return cls(*read_recipe(os.fspath(path)))

    def run(
        self,
        inputs: PathLike | Sequence[PathLike],
        output: PathLike | Destination,
        *,
        observer: Observer | None = None,
        **options: Any,
    ) -> Report:
        """Reads files, folders or globs, and writes `output` whole or not at all.

        The keywords are the command's run options, such as `keep`, `device` or `max_dropped`.
        """
        settings = run_options(options)
        with Runner(settings, observer) as runner, runner.open(self.verbs, _paths(inputs)) as source:
            report = runner.run(self.verbs, source, output if callable(output) else os.fspath(output))
        if settings.report is not None:
            _write_report(report, settings.report)
        return report

    def explain(self, inputs: PathLike | Sequence[PathLike], output: PathLike = "-", **options: Any) -> str:
        """The checked plan and the output's schema. No row is read."""
        with Runner(run_options(options)) as runner, runner.open((), _paths(inputs)) as source:
            return runner.explain(self.verbs, source, os.fspath(output))

    def __str__(self) -> str:
        return " then ".join(shlex.join(verb.words()) for verb in self.verbs)

    def __repr__(self) -> str:
        return f"Chain({', '.join(map(repr, self.verbs))})"


def run_options(keywords: dict[str, Any]) -> RunOptions:
    known = [field.name for field in dataclasses.fields(RunOptions)]
    for name in keywords.keys() - set(known):
        raise UsageError(f"unknown option {name!r}", hint=f"{did_you_mean(name, known)}There are: {', '.join(known)}.")
    return RunOptions(**keywords)


def _paths(inputs: PathLike | Sequence[PathLike]) -> list[str]:
    return [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def _write_report(report: Report, path: str) -> None:
    import json

    from seqtool.formats.commit import atomic_file

    with atomic_file(path) as file:
        file.write(json.dumps(report.to_dict(), indent=2).encode() + b"\n")
