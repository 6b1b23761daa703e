"""The libraries that turn text into ids, behind one call. Each runs on the caller's thread, without the GIL."""

import functools
import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from seqtool.data.column import HostArray, offsets_of
from seqtool.errors import DataError
from seqtool.text.extra import library
from seqtool.text.spec import Spec, is_byte_level, members
from seqtool.text.unicode_changes import changed_characters, first_changed

_ENDINGS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORDS = (f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*")
# The splitting patterns that fastokens has its own scanners for. With others, its idea of \w is not the reference's.
CHECKED_PATTERNS = [
    "|".join([*branches, r"\s*[\r\n]+|\s+(?!\S)|\s+"])
    for branches in (
        [_ENDINGS, _LEAD + r"\p{L}+", r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"],  # Llama 3
        [_ENDINGS, _LEAD + r"\p{L}+", r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"],  # Qwen 2 and 3
        [_ENDINGS, _LEAD + r"[\p{L}\p{M}]+", r"\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"],  # Qwen 3.5
        [*_CASED_WORDS, r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*"],  # Mistral's Tekken
        [*(f"{word}{_ENDINGS}?" for word in _CASED_WORDS), r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*"],  # o200k
    )
]


class Ids(NamedTuple):
    values: HostArray  # int32
    offsets: HostArray


class Engine:
    package: str
    # The text in a chunk: about 50 ms of work or more, beside which Python's share is small.
    chunk_bytes: int

    def __init__(self, spec: Spec) -> None:
        raise NotImplementedError

    def encode(self, texts: Sequence[str]) -> Ids:
        raise NotImplementedError


class Fastokens(Engine):
    package = "fastokens"
    chunk_bytes = 8 << 20

    def __init__(self, spec: Spec) -> None:
        os.environ.setdefault("FASTOKENS_BPE_THREADS", "1")
        self._spec = spec
        self._tokenizer = library("fastokens").Tokenizer.from_json_str(json.dumps(spec | {"decoder": None}))

    def encode(self, texts: Sequence[str]) -> Ids:
        try:
            values, offsets = self._tokenizer.encode_batch_flat(texts)
        except ValueError:
            # It refuses a byte that the vocabulary lacks, which the reference leaves out.
            if len(texts) == 1:
                return self._reference.encode(texts)
            return _joined([self.encode([text]).values for text in texts])
        return Ids(np.frombuffer(values, np.int32), np.frombuffer(offsets, np.int64))

    @functools.cached_property
    def _reference(self) -> Engine:
        return Tokenizers(self._spec)


class Tokenizers(Engine):
    """Hugging Face's library, in version 0.x or 1.x."""

    package = "tokenizers"
    chunk_bytes = 1 << 20

    def __init__(self, spec: Spec) -> None:
        tokenizers = library("tokenizers")
        self._tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(spec))
        self._is_compiled = hasattr(self._tokenizer, "compile")
        if self._is_compiled:
            tokenizers.set_max_threads(1)
            self._tokenizer = self._tokenizer.compile()
            self._is_changed = changed_characters(spec)
        else:
            os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

    def encode(self, texts: Sequence[str]) -> Ids:
        if self._is_compiled:
            self._check_characters(texts)
            return _joined([np.from_dlpack(encoding.ids_dlpack) for encoding in self._tokenizer.encode_batch(texts)])
        return _joined([np.array(encoding.ids, np.int32) for encoding in self._tokenizer.encode_batch_fast(texts)])

    def _check_characters(self, texts: Sequence[str]) -> None:
        if self._is_changed is not None and (point := first_changed("".join(texts), self._is_changed)):
            cause = f"the text has the rare character U+{point:04X}, for which tokenizers 1.x may give other ids"
            raise DataError(f"{cause} than transformers", hint="Use the older engine: pip install 'tokenizers<1'")

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))


def _joined(rows: Sequence[HostArray]) -> Ids:
    return Ids(np.concatenate(rows, dtype=np.int32), offsets_of(np.fromiter(map(len, rows), np.int64)))


def engine_for(spec: Spec) -> type[Engine]:
    """Choose fastokens for the byte-level BPE on which it gives the reference's ids, and else the reference."""
    model = spec["model"]
    is_plain_bpe = "merges" in model and not any(
        model.get(key) for key in ("continuing_subword_prefix", "end_of_word_suffix", "byte_fallback", "unk_token")
    )
    steps = [*members(spec.get("normalizer")), *members(spec.get("pre_tokenizer"))]
    return Fastokens if is_plain_bpe and is_byte_level(spec) and all(map(_is_checked, steps)) else Tokenizers


def _is_checked(step: Spec) -> bool:
    if step["type"] == "Split":
        return (
            step["pattern"].get("Regex") in CHECKED_PATTERNS and step["behavior"] == "Isolated" and not step["invert"]
        )
    return step["type"] in ("NFC", "ByteLevel", "Digits")
