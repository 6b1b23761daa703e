"""Encodes any number of texts, of any length, in calls small enough for the engine's memory and the caches."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from seqtool.data.column import HostArray, offsets_of
from seqtool.errors import DataError
from seqtool.text.engines import Engine, Ids

# tokenizers 0.23 needs over 100 bytes for each character of a call.
CALL_CHARACTERS = 1 << 18
# A piece of a long text is encoded after this much of the text before it, so that it is not taken for a beginning.
CONTEXT = 128
_WORD_END = re.compile(r"(?<=[^\W_])[\s,\"，。]")  # noqa: RUF001


def encode(engine: Engine, texts: Sequence[str]) -> Ids:
    """Return each text's ids. A DataError's row is the text's position."""
    ends = offsets_of(np.fromiter(map(len, texts), np.int64, len(texts)))
    values, lengths = [np.zeros(0, np.int32)], np.zeros(len(texts), np.int64)
    start = 0
    while start < len(texts):
        stop = max(start + 1, int(ends.searchsorted(ends[start] + CALL_CHARACTERS, "right")) - 1)
        try:
            if len(texts[start]) > CALL_CHARACTERS:
                pieces = list(_in_pieces(engine, texts[start]))
                values += pieces
                lengths[start] = sum(map(len, pieces))
            else:
                ids = engine.encode(texts[start:stop])
                values.append(ids.values)
                lengths[start:stop] = ids.offsets[1:] - ids.offsets[:-1]
        except MemoryError:
            raise
        except Exception as error:  # tokenizers raises the base class
            row, failure = next(_failures(engine, texts, range(start, stop - 1)), (stop - 1, error))
            if isinstance(failure, DataError):
                raise DataError(failure.cause, hint=failure.hint, row=row) from failure
            raise DataError(f"the tokenizer refuses the text: {failure}", row=row) from failure
        start = stop
    return Ids(np.concatenate(values), offsets_of(lengths))


def surrounded(ids: Ids, before: Sequence[int], after: Sequence[int], null_rows: HostArray | None) -> Ids:
    """Return the ids with these around each row that is not null."""
    if not before and not after:
        return ids
    is_there = np.ones(len(ids.offsets) - 1, bool) if null_rows is None else ~null_rows
    starts, stops = ids.offsets[:-1][is_there], ids.offsets[1:][is_there]
    places = np.column_stack([starts] * len(before) + [stops] * len(after)).ravel()
    values = np.insert(ids.values, places, np.tile([*before, *after], len(starts)))
    return Ids(values, ids.offsets + offsets_of(is_there) * (len(before) + len(after)))


def _in_pieces(engine: Engine, text: str) -> Iterator[HostArray]:
    """Yield a long text's ids in pieces. It is cut at the ends of words, where what follows changes no earlier id."""
    start = context_ids = 0
    search_from = CALL_CHARACTERS
    while word_end := _WORD_END.search(text, search_from):
        cut = word_end.start()
        context, context_and_more = (engine.encode([text[cut - CONTEXT : end]]).values for end in (cut, cut + CONTEXT))
        if np.array_equal(context, context_and_more[: len(context)]):
            yield engine.encode([text[start:cut]]).values[context_ids:]
            start, context_ids, search_from = cut - CONTEXT, len(context), cut + CALL_CHARACTERS
        else:
            search_from = cut + CONTEXT
    yield engine.encode([text[start:]]).values[context_ids:]


def _failures(engine: Engine, texts: Sequence[str], rows: range) -> Iterator[tuple[int, Exception]]:
    for row in rows:
        try:
            engine.encode([texts[row]])
        except Exception as error:
            yield row, error
