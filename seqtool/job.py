"""Runs a chain from files to an output: one file, or a folder of shards."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence

from seqtool.engine.report import Report
from seqtool.engine.runner import Destination, Observer, Runner
from seqtool.errors import UsageError
from seqtool.formats.commit import atomic_file, is_written_through
from seqtool.formats.outlet import Outlets
from seqtool.run_options import PathLike, RunOptions
from seqtool.verbs.base import Verb


def run_job(
    verbs: Sequence[Verb], inputs: list[str], output: PathLike | Destination, settings: RunOptions, observer: Observer
) -> Report:
    place, failure = output if callable(output) else os.fspath(output), None
    _check_report(settings, inputs, place)
    # A pipe gets its end after the report is saved, so that its reader fails whenever this run does.
    with Outlets() as outlets, _reporting(settings.report, outlets) as save:
        if settings.writes_folder(place):
            from seqtool.shards.folder import run_folder

            report, failure = run_folder(verbs, inputs, str(place), settings, observer)
        else:
            with Runner(settings, observer, outlets) as runner, runner.open(verbs, inputs) as source:
                report = runner.run(verbs, source, place)
        save(report)
    if failure is not None:
        raise failure
    return report


def explain_job(verbs: Sequence[Verb], inputs: list[str], output: str, settings: RunOptions) -> str:
    if settings.writes_folder(output):
        from seqtool.shards.folder import explain_folder

        return explain_folder(verbs, inputs, output, settings)
    with Runner(settings) as runner, runner.open((), inputs) as source:
        return runner.explain(verbs, source, output)


def _check_report(settings: RunOptions, inputs: list[str], output: Destination) -> None:
    """The report is saved last, so it would take the place of any file with its name."""
    if (report := settings.report) is None or is_written_through(report):
        return
    others = [path for path in (*inputs, output, settings.lengths_out) if isinstance(path, str)]
    if os.path.realpath(report) in map(os.path.realpath, others):
        raise UsageError("--report would replace the run's input or output", hint="Give it another name.", path=report)


@contextlib.contextmanager
def _reporting(path: str | None, outlets: Outlets) -> Iterator[Callable[[Report], object]]:
    """Opens the report first, so that a bad path fails the run before its output is complete."""
    if path is None:
        yield lambda report: None
        return
    import json

    with atomic_file(path, outlets) as file:
        yield lambda report: file.write(json.dumps(report.to_dict(), indent=2).encode() + b"\n")
