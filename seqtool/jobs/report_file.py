"""The file of --report, which is there only if it describes the latest run."""

import contextlib
from collections.abc import Sequence
from types import TracebackType

from seqtool.engine.report import Report
from seqtool.errors import SeqtoolError
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote, resolved
from seqtool.storage.commit import Commit, is_written_through, remove_durably
from seqtool.storage.output_file import OutputFile
from seqtool.storage.pipe_sink import PipeSinks


class ReportFile:
    """Stages the report, and publishes it when the `with` block ends without an error. With no path it does nothing."""

    def __init__(self, path: str | None, pipes: PipeSinks) -> None:
        self._path = path
        self._commit = Commit(pipes)
        self._file: OutputFile | None = None
        self._is_published = False

    def open(self) -> None:
        """Make the file before the work, so that a bad path fails at once, and remove the old one."""
        if self._path is not None and self._file is None:
            self._file = self._commit.create(self._path)
            _remove(self._path)

    def write(self, report: Report) -> None:
        """Write and sync the report, so that only its rename is left. A bucket has none, and gets it now."""
        if self._path is None or self._file is None:
            return
        import json

        self._file.write(json.dumps(report.to_dict(), indent=2).encode() + b"\n")
        self._commit.prepare()
        if is_remote(self._path):
            self._is_published = True
            self._commit.__exit__(None, None, None)

    def __enter__(self) -> "ReportFile":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not self._is_published:
            self._commit.__exit__(kind, error, traceback)
        elif error is not None and self._path is not None:
            with contextlib.suppress(SeqtoolError):
                _remove(self._path)


def discard_report(path: str | None, inputs: Sequence[str]) -> None:
    """Remove an earlier run's report, before anything can fail. A file that is no report is left."""
    if path is None or path in inputs or is_written_through(path):
        return
    from seqtool.formats.lookalikes import is_report

    with contextlib.suppress(OSError, SeqtoolError):
        place = resolved(path, "written")
        if is_report(filesystem.read_bytes(place, 1024) or b""):
            _remove(place)


def _remove(path: str) -> None:
    if not is_written_through(place := resolved(path, "written")):
        remove_durably([filesystem.real(place)])
