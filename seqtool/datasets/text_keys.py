"""Refuses a key of numbers or times that a CSV has only as text."""

import shlex
from collections.abc import Sequence

from seqtool.data.text_key import TextKey
from seqtool.errors import DataError
from seqtool.formats.reader import Reader
from seqtool.storage.source import reading


def check_text_key(key: TextKey, readers: Sequence[Reader]) -> None:
    counts = [reader.census(key.column) for reader in readers]
    typed, others = sum(own.typed for own in counts), sum(own.others for own in counts)
    has_non_integers = any(own.has_non_integers for own in counts)
    # Digits alone are text only as ids, such as 007. An integer hashes as its text does.
    is_harmed = (others or has_non_integers) if key.is_ordered else (others and has_non_integers)
    if typed <= others or not is_harmed:
        return
    as_type, as_text = (shlex.quote(f"{key.column}={kind}") for kind in ("TYPE", "string"))
    path = readers[0].name if len(readers) == 1 else None
    if others:
        reader = next(reader for reader, own in zip(readers, counts, strict=True) if own.others)
        with reading(reader.name):
            path, cause = reader.name, f"{reader.stray_word(key.column)}, so its numbers or times are text"
        way_out = f"Correct the line, or pass over such lines with --dtype {as_type} --bad-rows skip"
    else:
        cause = "its numbers or times are text, since no one type takes them all as they are spelled"
        way_out = f"Convert them with --dtype {as_type}"
    harm = "sort by their spelling" if key.is_ordered else "get other parts than in a file without that line"
    hint = f"{way_out}, where TYPE is int64, float64 or timestamp.\nIf the column is text, add --dtype {as_text}."
    raise DataError(f"{cause}, and would {harm}", hint=hint, path=path, column=key.column, step=key.step)
