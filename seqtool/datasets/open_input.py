"""Opens a run's input: any number of files, folders, globs and pipes, read as one table."""

import contextlib
from collections.abc import Sequence

from seqtool.datasets.inputs import Input, InputOptions
from seqtool.runtime.resources import Resources


def open_input(
    paths: Sequence[str], options: InputOptions, rereadable: bool = False, resources: Resources | None = None
) -> contextlib.AbstractContextManager[Input]:
    """Open the paths as one table. With `rereadable`, `chunks` may be called again: a pipe is copied to disk.

    The types of JSON Lines take a pass over the file, which runs on the threads of `resources` if there are any.
    """
    from seqtool.datasets.file_input import FileInput

    if options.extra_columns:
        from seqtool.datasets.extra_columns import WithColumns

        return contextlib.closing(WithColumns(paths, options, rereadable, resources))
    return contextlib.closing(FileInput(paths, options, rereadable, resources))
