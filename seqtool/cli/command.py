"""From words to an exit status. This is the one place where an error becomes a message."""

import importlib
import os
import sys
from collections.abc import Sequence

from seqtool import __version__
from seqtool.cli import signals
from seqtool.cli.options import COMMAND_NAMES, OTHER_COMMANDS, CommandOptions
from seqtool.cli.progress import watching
from seqtool.cli.terminal import is_terminal, require_input, say
from seqtool.engine.runner import Destination, Observer
from seqtool.errors import SeqtoolError, UsageError, did_you_mean
from seqtool.jobs.report_file import discard_report
from seqtool.jobs.run import explain_job, run_job
from seqtool.options.run import RunOptions
from seqtool.runtime import allocator
from seqtool.runtime.resources import default_memory
from seqtool.syntax import grammar
from seqtool.verbs import is_verb, verb_names

CLOSED_PIPE = 141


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
    if not words:
        raise UsageError("a verb is missing", hint="seqtool --help lists them.")
    first, *rest = words
    try:
        if first in ("--version", "-V"):
            say(f"seqtool {__version__}")
        elif first == "help":
            raise grammar.HelpWanted(next((word for word in rest if word in OTHER_COMMANDS or is_verb(word)), None))
        elif first == "completion" and len(rest) > 1 and rest[0] == "--":
            from seqtool.cli.completion import offer

            offer(rest[1:])
        elif first in OTHER_COMMANDS:
            given, bare = grammar.parse_command(first, rest, OTHER_COMMANDS[first].options)
            importlib.import_module(f"seqtool.cli.{first}").run(given, bare)
        else:
            _run_chain(grammar.parse(words, CommandOptions, COMMAND_NAMES))
    except grammar.HelpWanted as wanted:
        from seqtool.cli.help import help_on

        topic = first if first in OTHER_COMMANDS else wanted.verb
        say(help_on(topic))
        if topic is None:
            _suggest_topic(rest[0] if first == "help" and rest else first)


def _suggest_topic(word: str) -> None:
    """Suggest the closest verb or command, after the general help that a mistyped one gets."""
    topics = [*verb_names(), *COMMAND_NAMES]
    if word not in topics and word[:1].isalpha() and (suggestion := did_you_mean(word, topics)):
        say(f"seqtool: there is no verb {word!r}\n  {suggestion.strip()}", sys.stderr)


def _run_chain(line: grammar.Line) -> None:
    if not line.options.get("explain"):
        discard_report(line.options.get("report"), line.inputs)
    options = CommandOptions(**line.options)
    allocator.fit_budget(options.memory or default_memory())
    verbs, recipes = line.verbs, []
    if options.recipe:
        from seqtool.syntax.recipe import read_recipe

        verbs, recipes = [*read_recipe(options.recipe), *verbs], [options.recipe]
    chain = tuple(grammar.with_default_columns(verbs, line.default_columns))
    settings = RunOptions(**{option.field: getattr(options, option.field) for option in RunOptions.options()})
    require_input(line.inputs)
    if options.explain:
        say(explain_job(chain, line.inputs, options.output, settings))
        return

    output: Destination = options.output
    preview = None
    is_on_screen = options.output == "-" and is_terminal(sys.stdout)
    is_text = options.format == "jsonl" and options.compression in (None, "none")
    if is_on_screen and not is_text:
        from seqtool.cli.preview import Preview

        output = (preview := Preview()).for_schema
    is_watched = options.progress or (is_terminal(sys.stderr) and not options.quiet)
    # A bar would be drawn over the lines.
    with watching(is_watched and not (is_on_screen and is_text and is_terminal(sys.stderr))) as observer:
        report = run_job(chain, line.inputs, output, settings, observer or Observer(), recipes)
    if preview is not None:
        preview.show()
    for warning in report.warnings:
        say(f"seqtool: warning: {warning}", sys.stderr)
    if is_watched and not options.quiet and (preview is None or preview.is_whole):
        from seqtool.cli.summary import summary

        say(summary(report, None if preview else options.output), sys.stderr)
