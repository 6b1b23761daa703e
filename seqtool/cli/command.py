"""From words to an exit status. This is the one place where an error becomes a message."""

import contextlib
import importlib
import os
import sys
from collections.abc import Sequence

from seqtool import __version__, syntax
from seqtool.chain import Chain
from seqtool.cli import allocator, signals
from seqtool.cli.options import CommandOptions
from seqtool.cli.terminal import is_terminal, say
from seqtool.engine.runner import Destination, Observer
from seqtool.errors import SeqtoolError, UsageError
from seqtool.run_options import RunOptions
from seqtool.runtime.resources import default_memory

CLOSED_PIPE = 141
# Commands that run no chain. Each is a module of this package with a `run(words)`.
OTHER_COMMANDS = ("info", "doctor", "completion")


def run_command(words: Sequence[str]) -> int:
    try:
        _dispatch(words)
    except BrokenPipeError:
        return CLOSED_PIPE
    except SeqtoolError as error:
        return _fail(str(error), error.status)
    except MemoryError:
        return _fail("out of memory\nLower --memory or --threads.", 1)
    except OSError as error:
        return _fail(": ".join(str(part) for part in (error.filename, error.strerror or error) if part), 1)
    except Exception as error:
        if os.environ.get("SEQTOOL_TRACEBACK"):
            raise
        return _fail(f"internal error: {error!r}\nThis is a fault in seqtool. SEQTOOL_TRACEBACK=1 shows where.", 1)
    return 0


def _fail(message: str, status: int) -> int:
    # An error that a signal caused, as in a half-done import, is no news.
    if not signals.status:
        say("seqtool: " + message.replace("\n", "\n  "), sys.stderr)
    return status


def _dispatch(words: Sequence[str]) -> None:
    try:
        if not words:
            raise UsageError("a verb is missing", hint="seqtool --help lists them.")
        if words[0] == "--version":
            say(f"seqtool {__version__}")
        elif words[0] in OTHER_COMMANDS:
            importlib.import_module(f"seqtool.cli.{words[0]}").run(words[1:])
        else:
            _run_chain(syntax.parse(words, CommandOptions))
    except syntax.HelpWanted as wanted:
        from seqtool.cli.help import main_help, verb_help

        say(main_help() if wanted.verb is None else verb_help(wanted.verb))


def _run_chain(line: syntax.Line) -> None:
    options = CommandOptions(**line.options)
    allocator.fit_budget(options.memory or default_memory())
    verbs = [*(Chain.from_recipe(options.recipe).verbs if options.recipe else ()), *line.verbs]
    chain = Chain(*syntax.with_default_columns(verbs, line.default_columns))
    keywords = {it.field: getattr(options, it.field) for it in RunOptions.options()}
    if not line.inputs and is_terminal(sys.stdin):
        raise UsageError("there is no input", hint="Name a file, or pipe one in.")
    if options.explain:
        say(chain.explain(line.inputs, options.output, **keywords))
        return

    output: Destination = options.output
    preview = None
    if options.output == "-" and options.format != "jsonl" and is_terminal(sys.stdout):
        from seqtool.cli.preview import Preview

        output = (preview := Preview()).for_schema
    is_watched = options.progress or (is_terminal(sys.stderr) and not options.quiet)
    watching: contextlib.AbstractContextManager[Observer | None] = contextlib.nullcontext()
    if is_watched:
        from seqtool.cli.progress import progress_bar

        watching = progress_bar(forced=options.progress)
    with watching as observer:
        report = chain.run(line.inputs, output, observer=observer, **keywords)
    if preview is not None:
        preview.show()
    for warning in report.warnings:
        say(f"seqtool: warning: {warning}", sys.stderr)
    if is_watched and not options.quiet and (preview is None or preview.is_whole):
        from seqtool.cli.summary import summary

        say(summary(report, None if preview else options.output), sys.stderr)
