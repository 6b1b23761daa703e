"""The options that only the command has."""

from seqtool.options import FLAG, PATH, Options, option
from seqtool.run_options import RunOptions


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
    recipe: str | None = option(PATH, "Read the chain from a text file, a step a line.")
    explain: bool = option(FLAG, "Print the checked plan and the output's schema, and stop.", default=False)
    quiet: bool = option(FLAG, "Show no progress and no summary.", default=False, short="-q")
    progress: bool = option(FLAG, "Show them off a terminal too.", default=False)


class CommandOptions(RunOptions, _OwnOptions):
    pass
