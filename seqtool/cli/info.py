"""`seqtool info`: describes an input."""

import json
import shutil
import sys
from collections.abc import Sequence

from seqtool import syntax
from seqtool.cli.info_text import info_text
from seqtool.cli.options import CommandOptions
from seqtool.cli.terminal import is_terminal, say
from seqtool.errors import UsageError
from seqtool.info.describe import describe
from seqtool.options import COLUMNS, FLAG, POSITIVE, Options, list_of, option
from seqtool.run_options import RunOptions

_ABOUT = "Describe an input: types, nulls, lengths, aligned columns, and what padding would waste or cut."
_RUN_OPTIONS = ("lengths_from", "offsets_from", "memory", "threads", "chunk_rows")


class InfoOptions(Options):
    json: bool = option(FLAG, "Print JSON.", default=False)
    columns: Sequence[str] = option(COLUMNS, "Read only these columns, or fields of structs.", default=(), short="-c")
    to: Sequence[int] = option(list_of(POSITIVE), "The lengths to try padding to.", default=())


def run(words: Sequence[str]) -> None:
    known = [*InfoOptions.options(), *(it for it in CommandOptions.options() if it.field in ("input", *_RUN_OPTIONS))]
    try:
        given, inputs = syntax.parse_command("info", words, known)
    except syntax.HelpWanted:
        from seqtool.cli.help import command_help

        say(command_help("info", "[INPUT]... [OPTIONS]", _ABOUT, known))
        return
    own = InfoOptions(**{field: value for field, value in given.items() if field not in _RUN_OPTIONS})
    shared = {field: value for field, value in given.items() if field in _RUN_OPTIONS}
    options = RunOptions(keep=own.columns, device="cpu", **shared)
    if not inputs and is_terminal(sys.stdin):
        raise UsageError("there is no input", hint="Name a file, or pipe one in.")
    if is_terminal(sys.stderr):
        from seqtool.cli.progress import progress_bar

        with progress_bar(forced=False) as observer:
            facts = describe(inputs, options, own.to, observer)
    else:
        facts = describe(inputs, options, own.to)
    has_blocks = (sys.stdout.encoding or "utf-8").lower().startswith("utf")
    say(json.dumps(facts, indent=2) if own.json else info_text(facts, shutil.get_terminal_size().columns, has_blocks))
