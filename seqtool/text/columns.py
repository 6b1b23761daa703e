"""Tokenizes arrays of texts or chats. The settings are plain values, so another process can do the same work."""

import contextlib
import functools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.data import verbatim
from seqtool.data.arrow_buffers import null_mask
from seqtool.errors import DataError, RunError, SeqtoolError
from seqtool.text.encoding import encode, surrounded
from seqtool.text.engines import Ids
from seqtool.text.labels import Labeller
from seqtool.text.layout import ChatSettings, Layout, Layouts
from seqtool.text.messages import read_messages, read_tools
from seqtool.text.template import Template
from seqtool.text.tokenizer import Tokenizer, load


class TextSettings(NamedTuple):
    before: tuple[int, ...]
    after: tuple[int, ...]
    parse_special: bool


class Texts:
    def __init__(self, tokenizer: Tokenizer, settings: TextSettings) -> None:
        self._tokenizer, self._settings = tokenizer, settings

    def open(self) -> None:
        self._tokenizer.encoder(self._settings.parse_special)

    def tokenize(self, arrays: Mapping[str, pa.Array]) -> list[Ids]:
        before, after, parse_special = self._settings
        (array,) = arrays.values()
        texts, null_rows = _python_values(array), null_mask(array)
        ids = encode(self._tokenizer.encoder(parse_special), texts if null_rows is None else [it or "" for it in texts])
        return [surrounded(ids, before, after, null_rows)]


class Chats:
    def __init__(self, tokenizer: Tokenizer, settings: ChatSettings) -> None:
        self._tokenizer, self._settings = tokenizer, settings

        @functools.cache
        def layouts(source: str) -> Layouts:
            template = Template(source, settings.origin, tokenizer.named)
            return Layouts(tokenizer, template, settings)

        self._plain, self._with_tools = layouts(settings.template), layouts(settings.tool_template)
        self._labeller = Labeller(tokenizer)

    def open(self) -> None:
        self._tokenizer.encoder(parse_special=False)

    def tokenize(self, arrays: Mapping[str, pa.Array]) -> list[Ids]:
        """Return the ids and any labels, from the messages and any tools. A DataError has the row in the arrays."""
        chats, *more = (_objects(arrays, name) for name in arrays if not name.startswith(verbatim.PREFIX))
        tools = more[0] if more else [None] * len(chats)
        layouts = []
        for row, chat in enumerate(chats):
            try:
                layouts.append(Layout("", 0, ()) if chat is None else self._layout(chat, tools[row]))
            except DataError as error:
                error.row = row
                raise
        ids = encode(self._tokenizer.encoder(parse_special=False), [layout.text for layout in layouts])
        return [ids, Ids(self._labeller.labels(layouts, ids), ids.offsets)] if self._settings.has_labels else [ids]

    def _layout(self, chat: list[Any], stored_tools: Any) -> Layout:
        tools = None if stored_tools is None else read_tools(stored_tools)
        return (self._plain if tools is None else self._with_tools).of(read_messages(chat), tools)


class Tokenizing(NamedTuple):
    """A step's work, which each process sets up once."""

    tokenizer: str
    digest: str
    settings: TextSettings | ChatSettings

    def tokenize(self, arrays: Mapping[str, pa.Array]) -> list[Ids]:
        return set_up(self).tokenize(arrays)


@functools.lru_cache(maxsize=16)
def set_up(work: Tokenizing) -> Texts | Chats:
    tokenizer = load(work.tokenizer)
    if tokenizer.digest != work.digest:
        raise RunError("the tokenizer changed during the run", path=work.tokenizer)
    if isinstance(work.settings, TextSettings):
        return Texts(tokenizer, work.settings)
    return Chats(tokenizer, work.settings)


def build_engine(tokenizer: str, parse_special: bool) -> None:
    """Build the engine ahead of its use, which reports any fault."""
    with contextlib.suppress(SeqtoolError):
        load(tokenizer).encoder(parse_special)


def _objects(arrays: Mapping[str, pa.Array], name: str) -> list[Any]:
    """Return a column's lists. Where a JSON input has them as they were written, each object is that text."""
    rows = _python_values(arrays[name])
    for row, text in enumerate(_python_values(arrays.get(verbatim.PREFIX + name, pa.nulls(0)))):
        if text is not None:
            rows[row] = [json.dumps(entry) for entry in json.loads(text)]
    return rows


def _python_values(array: pa.Array) -> list[Any]:
    try:
        values: list[Any] = array.to_pylist()
    except UnicodeDecodeError:
        values = []
        for row, value in enumerate(array):
            try:
                values.append(value.as_py())
            except UnicodeDecodeError as error:
                raise DataError(f"the text is not UTF-8: {error.reason} at byte {error.start}", row=row) from None
    return values
