"""Runs a chain from files to an output: one file, or a folder of shards."""

import os
from collections.abc import Sequence

from seqtool.data.types import Schema
from seqtool.datasets.output_layout import NUMBER, SPLIT_FIELD, check_fields
from seqtool.datasets.outputs import Output, OutputOptions, plan_output
from seqtool.engine.report import Report
from seqtool.engine.runner import Destination, Observer, Runner, Sink
from seqtool.engine.side_outputs import SideOutputs
from seqtool.errors import UsageError
from seqtool.jobs.overwrites import Overwrites
from seqtool.jobs.report_file import ReportFile, discard_report
from seqtool.options.run import PART_OPTIONS, PathLike, RunOptions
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
    options = options.for_output(place)
    overwrites = Overwrites(verbs, inputs, options, recipes)
    overwrites.check_side_outputs(place if isinstance(place, str) else None)
    outputs: list[Output] = []

    def sink_for(schema: Schema) -> Sink:
        if callable(place):
            overwrites.check_file([], [])
            report_file.open()
            return place(schema)
        outputs.append(plan_output(place, OutputOptions.of(options), schema, commit, overwrites))
        outputs[-1].check()
        report_file.open()
        return outputs[-1]

    failure = None
    # A pipe gets its end after the report is saved, so that its reader fails whenever this run does.
    with (
        PipeSinks() as pipes,
        ReportFile(options.report, pipes) as report_file,
        Commit(pipes) as commit,
        SideOutputs(pipes) as side_outputs,
    ):
        if isinstance(place, str) and writes_folder:
            from seqtool.shards.folder import run_folder

            overwrites.check_folder(place)
            report_file.open()
            report, failure = run_folder(verbs, inputs, place, options, observer, pipes)
        else:
            with _runner(options, observer) as runner, runner.open(verbs, inputs) as source:
                report = runner.run(verbs, source, sink_for, side_outputs=side_outputs)
            commit.adopt(side_outputs.commit)
            warnings = [text for output in outputs for text in output.warnings]
            report = report._replace(warnings=[*report.warnings, *warnings])
        # Before the output appears, so that a report which cannot be saved leaves the old one.
        report_file.write(report)
    if failure is not None:
        raise failure
    return report


def _runner(options: RunOptions, observer: Observer) -> Runner:
    if not options.uses_cluster:
        return Runner(options, observer)
    from seqtool.cluster.runner import ClusterRunner

    return ClusterRunner(options, observer)


def explain_job(verbs: Sequence[Verb], inputs: list[str], output: str, options: RunOptions) -> str:
    """Return the checked plan and the output's schema."""
    _check_names(output, options)
    options = options.for_output(output)
    if options.writes_folder(output):
        from seqtool.shards.folder import explain_folder

        return explain_folder(verbs, inputs, output, options)
    with Runner(options) as runner, runner.open((), inputs) as source:
        return runner.explain(verbs, source, output)


def _check_names(output: Destination, options: RunOptions) -> None:
    """Refuse fields that are unknown, or that do not fit the options."""
    path = output if isinstance(output, str) else ""
    names = [path, options.lengths_out or ""]
    for name in names:
        check_fields(name)
    limits = options.given(*PART_OPTIONS)
    if options.writes_folder(output):
        for field in (NUMBER, SPLIT_FIELD):
            if any(field in name for name in names):
                import shlex

                hint = f"Name the files too, as in -o {shlex.quote(f'out/{field}/data.parquet')}."
                raise UsageError(f"-o DIR/ writes a file for each input, and takes no {field}", hint=hint)
    elif limits and NUMBER not in path:
        example = "'out/part-{n}' --format hf" if options.format == "hf" else "'out/part-{n}.parquet', or give -o DIR/"
        raise UsageError(
            f"{limits[0]} needs {NUMBER} in the output's name", hint=f"Number the parts, as in -o {example}."
        )
    elif NUMBER in path and not limits:
        hint = "Add --rows-per-file N, --cells-per-file N or --max-file-size SIZE."
        raise UsageError(f"{NUMBER} numbers parts, and nothing says where they end", hint=hint, path=path)
