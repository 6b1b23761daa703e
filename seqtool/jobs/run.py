"""Runs a chain from files to an output: one file, or a folder of shards."""

import os
from collections.abc import Sequence

from seqtool.data.types import Schema
from seqtool.datasets.outputs import OutputOptions, check_fields, plan_output
from seqtool.engine.report import Report
from seqtool.engine.runner import Destination, Observer, Runner, Sink
from seqtool.jobs.overwrites import Overwrites
from seqtool.jobs.report_file import ReportFile, discard_report
from seqtool.options.run import PathLike, RunOptions
from seqtool.storage.commit import Commit
from seqtool.storage.pipe_sink import PipeSinks
from seqtool.verbs.base import Verb


def run_job(
    verbs: Sequence[Verb],
    inputs: list[str],
    output: PathLike | Destination,
    options: RunOptions,
    observer: Observer,
    recipes: Sequence[str] = (),
) -> Report:
    """Run the chain, and write the output whole or not at all. `recipes` are the files that it was read from."""
    place = output if callable(output) else os.fspath(output)
    discard_report(options.report, inputs)
    writes_folder = options.writes_folder(place)
    _check_names(place, options)
    overwrites = Overwrites(verbs, inputs, options, recipes)
    # A pipe gets its end after the report is saved, so that its reader fails whenever this run does.
    with PipeSinks() as pipes, ReportFile(options.report, pipes) as report_file:
        if isinstance(place, str) and writes_folder:
            from seqtool.shards.folder import run_folder

            overwrites.check_folder(place)
            report_file.open()
            report, failure = run_folder(verbs, inputs, place, options, observer)
            report_file.write(report)
        else:
            report, failure = (
                _run_to_file(verbs, inputs, place, options, observer, overwrites, pipes, report_file),
                None,
            )
    if failure is not None:
        raise failure
    return report


def explain_job(verbs: Sequence[Verb], inputs: list[str], output: str, options: RunOptions) -> str:
    """Return the checked plan and the output's schema."""
    _check_names(output, options)
    if options.writes_folder(output):
        from seqtool.shards.folder import explain_folder

        return explain_folder(verbs, inputs, output, options)
    with Runner(options) as runner, runner.open((), inputs) as source:
        return runner.explain(verbs, source, output)


def _check_names(output: Destination, options: RunOptions) -> None:
    for path in (output, options.lengths_out):
        if isinstance(path, str):
            check_fields(path)


def _run_to_file(
    verbs: Sequence[Verb],
    inputs: list[str],
    place: Destination,
    options: RunOptions,
    observer: Observer,
    overwrites: Overwrites,
    pipes: PipeSinks,
    report_file: ReportFile,
) -> Report:
    def sink_for(schema: Schema) -> Sink:
        if callable(place):
            overwrites.check_file([], [])
            report_file.open()
            return place(schema)
        output = plan_output(place, OutputOptions.of(options), schema, commit)
        overwrites.check_file(output.paths, output.lengths_paths)
        report_file.open()
        return output

    with Commit(pipes) as commit:
        with Runner(options, observer) as runner, runner.open(verbs, inputs) as source:
            report = runner.run(verbs, source, sink_for)
        # Before the output appears, so that a report which cannot be saved leaves the old one.
        report_file.write(report)
    return report
