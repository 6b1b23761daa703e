"""Keeps rows from being ordered by the spelling of their dates."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.arrow_buffers import is_any_list, spanned_items, stored_offsets
from seqtool.data.chunk import Chunk
from seqtool.data.to_arrow import as_arrow
from seqtool.errors import DataError
from seqtool.plan.planner import Planner
from seqtool.stages.base import Run
from seqtool.stages.checking import CheckingStage
from seqtool.stages.counters import Step

_DATE, _SECONDS = r"\d{4}-\d\d-\d\d", r"(:\d\d(\.\d+)?)?"
# Among the times of any one of these forms, the order of the bytes is that of time. Z sorts after a digit and a point.
ORDERED_FORMS = (
    *(rf"\d{{4}}{mark}\d\d{mark}\d\d" for mark in ("-", "/", r"\.")),
    rf"\d\d:\d\d{_SECONDS}",
    rf"\d{{4}}/\d\d/\d\d \d\d:\d\d{_SECONDS}",
    *(rf"{_DATE}{gap}\d\d:\d\d{_SECONDS}{utc}" for gap in "T " for utc in ("", " UTC", r"\+00", r"\+0000", r"\+00:00")),
    *(rf"{_DATE}{gap}\d\d:\d\d{seconds}Z" for gap in "T " for seconds in ("", r":\d\d")),
    *(rf"{_DATE}{gap}\d\d:\d\d:\d\d\.\d{{{digits}}}Z" for gap in "T " for digits in range(1, 10)),
)


def without_spelled_times(planner: Planner, key: str) -> str:
    """Return a key that orders rows or cells, with a check added if it is text."""
    planner.note_key(key, is_ordered=True)
    if planner.types[key].element in (pa.string(), pa.large_string()):
        planner.add(SpelledTimesCheck(planner.step, key, planner.types[key].is_sequence), drops=False)
    return key


class _Seen(NamedTuple):
    texts: int = 0  # that are not empty
    times: int = 0
    forms: frozenset[str | None] = frozenset()  # None stands for times of no ordered form, or of several
    example: str | None = None
    path: str | None = None  # of the example


class SpelledTimesCheck(CheckingStage[_Seen]):
    """Fails if most keys are times that their bytes do not order."""

    def __init__(self, step: Step, key: str, is_sequence: bool) -> None:
        super().__init__(step, [key])
        self._key, self._is_sequence = key, is_sequence

    def describe(self) -> str:
        return f"check that {self._key!r} holds no times that would sort by their spelling"

    def survey(self, chunk: Chunk, run: Run) -> _Seen:
        texts = as_arrow(chunk.only([self._key]).fetched(run.get_device().get).columns[self._key])
        while is_any_list(texts.type):
            texts = spanned_items(texts)
        return _seen(texts)._replace(path=chunk.origin.sole_path)

    def merge(self, findings: Sequence[_Seen]) -> _Seen:
        return next((seen for seen in findings if seen.example), _Seen())._replace(
            texts=sum(seen.texts for seen in findings),
            times=sum(seen.times for seen in findings),
            forms=frozenset(form for seen in findings for form in seen.forms),
        )

    def judge(self, finding: _Seen) -> None:
        if 2 * finding.times > finding.texts and (len(finding.forms) > 1 or None in finding.forms):
            cause = f"it holds times as text, such as {finding.example!r}, which would sort by their spelling"
            option = shlex.quote(f"{self._key}=timestamp")
            hint = f"Read them as times with --dtype {option}. In a table in memory, convert them first."
            if self._is_sequence:
                hint += " If the file has them in lists, first write it with `explode`."
            raise DataError(cause, hint=hint, path=finding.path, column=self._key, step=str(self.step))


def _seen(texts: pa.Array) -> _Seen:
    from seqtool.data.text_times import ANY_SPELLING, matching

    texts = texts.drop_null()
    count, is_time = int(np.count_nonzero(np.diff(stored_offsets(texts)))), matching(texts, ANY_SPELLING)
    if not (times := int(is_time.sum())):
        return _Seen(count)
    example = texts[int(is_time.argmax())].as_py()
    form = next((form for form in ORDERED_FORMS if re.fullmatch(form, example)), None)
    is_shared = form is not None and matching(texts, f"^{form}$").sum() == times
    return _Seen(count, times, frozenset([form if is_shared else None]), example)
