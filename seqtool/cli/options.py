"""The options that only the command has."""

from collections.abc import Sequence
from typing import NamedTuple

from seqtool.options.kinds import COLUMNS, FLAG, PATH, POSITIVE, Option, Options, list_of, option
from seqtool.options.run import CSV_OPTIONS, RunOptions


class _OwnOptions(Options):
    input: str | None = option(
        PATH, "A file, folder, glob or s3:// address; so is a bare word. By default, standard input.", short="-i"
    )
    output: str = option(
        PATH,
        "The output, in the format of its extension. {col} in it writes a file for each column. DIR/ writes one for "
        "each input file. By default an Arrow stream on standard output, or a preview on a terminal.",
        default="-",
        short="-o",
    )
    recipe: str | None = option(PATH, "Read the chain from a text file, with a step on each line.")
    explain: bool = option(FLAG, "Print the checked plan and the output's schema, and stop.", default=False)
    quiet: bool = option(FLAG, "Show no progress and no summary.", default=False, short="-q")
    progress: bool = option(FLAG, "Show progress and the summary even off a terminal.", default=False)


class CommandOptions(RunOptions, _OwnOptions):
    pass


class InfoOptions(Options):
    json: bool = option(FLAG, "Print JSON.", default=False)
    keep: Sequence[str] = option(
        COLUMNS, "Read only these columns, or fields of structs.", default=(), short="-c", flag="--columns"
    )
    to: Sequence[int] = option(list_of(POSITIVE), "The lengths to try padding to.", default=())
    tokenizer: str | None = option(
        PATH._replace(metavar="T"), "Show the commonest tokens, and the first rows as text with what `labels` masks."
    )


class DoctorOptions(Options):
    json: bool = option(FLAG, "Print JSON.", default=False)


class OtherCommand(NamedTuple):
    """A command that runs no chain. It is a module of this package, with a `run(options, words)`."""

    usage: str
    about: str
    options: list[Option]


INFO_RUN_OPTIONS = (
    "exclude",
    "dtype",
    "bad_rows",
    *CSV_OPTIONS,
    "lengths_from",
    "offsets_from",
    "npy_as",
    "source_as",
    "memory",
    "threads",
    "chunk_rows",
)
OTHER_COMMANDS = {
    "info": OtherCommand(
        "[INPUT]... [OPTIONS]",
        "Describe an input: types, nulls, lengths, aligned columns, and what padding would waste or cut.",
        [
            *InfoOptions.options(),
            *(shared for shared in CommandOptions.options() if shared.field in ("input", *INFO_RUN_OPTIONS)),
        ],
    ),
    "doctor": OtherCommand("[--json]", "Say which devices work, and why not.", DoctorOptions.options()),
    "completion": OtherCommand(
        "bash|zsh|fish",
        'Print a script that completes verbs and options. In ~/.bashrc, put: eval "$(seqtool completion bash)"',
        [],
    ),
}
COMMAND_NAMES = (*OTHER_COMMANDS, "help")
