"""A tokenizer as its files define it. Its engines are built when they are first used."""

import functools
import hashlib
import os
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from seqtool.data.column import HostArray
from seqtool.errors import SeqtoolError, UsageError
from seqtool.text import files, spec
from seqtool.text.engines import Engine, Tokenizers, engine_for
from seqtool.text.extra import library

NAMED_TOKENS = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
# Where no file names the end token, it is the one of these that the tokenizer has.
USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>")

Built = TypeVar("Built", bound=Engine)


def load(name: str) -> "Tokenizer":
    """Return the tokenizer at a path, or of a name on the Hub. The jobs of a process share it."""
    paths = files.locate(name)
    stamps = tuple((status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in map(os.stat, paths.values()))
    return _load(name, tuple(paths.items()), stamps)


@functools.lru_cache(maxsize=4)
def _load(name: str, paths: tuple[tuple[str, str], ...], _stamps: object) -> "Tokenizer":
    try:
        return Tokenizer(name, dict(paths))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"it is not a tokenizer in Hugging Face's format ({type(error).__name__}: {error})"
        raise UsageError(cause, hint=files.WHAT_IT_TAKES, path=name) from error


class Tokenizer:
    def __init__(self, name: str, paths: Mapping[str, str]) -> None:
        self.name, self.size = name, os.path.getsize(paths[files.TOKENIZER])
        contents = {file: files.read_text(path) for file, path in paths.items()}
        given, config, special_tokens, model_config = (
            files.parse_object(contents[file], paths[file]) if file in paths else {}
            for file in (files.TOKENIZER, files.CONFIG, files.SPECIAL_TOKENS, files.MODEL_CONFIG)
        )
        # Training rewrites a config.json, so only what is used of that one counts.
        contents[files.MODEL_CONFIG] = repr([model_config.get(key) for key in ("model_type", "eos_token_id")])
        self.digest = hashlib.sha256("\0".join(contents.values()).encode()).hexdigest()

        # The tokens that a template can name, such as `eos_token`.
        settings = config if "added_tokens_decoder" in config else config | special_tokens
        self.named = {key: _content(settings[key]) for key in NAMED_TOKENS if settings.get(key)}
        extra = map(_content, settings.get("additional_special_tokens") or ())
        built = spec.as_transformers_builds_it(
            given, config, model_config.get("model_type"), [*self.named.values(), *extra]
        )
        self.before, self.after = spec.surrounding_ids(built)
        model = built["model"] | ({"dropout": None} if "dropout" in built["model"] else {})
        self._spec = built | {"model": model, "truncation": None, "padding": None, "post_processor": None}
        self.engine_class = engine_for(self._spec)
        self.templates = _templates(config.get("chat_template"), contents)

        self.added_ids = {token["content"]: token["id"] for token in built["added_tokens"]}
        own = spec.vocabulary(built)
        self.unknown_id: int | None = model.get("unk_id", own.get(model.get("unk_token", "")))
        # A single character that also pads, such as CLIP's "!", is no control token.
        special = [token["content"] for token in built["added_tokens"] if token["special"]]
        special = [content for content in special if len(content) > 1 or content not in own]
        # The engines know the special tokens by spellings that no text can guess.
        self.secret = os.urandom(8).hex()
        self.aliases = {content: f"<{self.secret}:{number}>" for number, content in enumerate(special)}
        if "eos_token" not in self.named:
            ends = [content for content in special if self.added_ids[content] == model_config.get("eos_token_id")]
            ends = ends or [content for content in USUAL_ENDS if content in special]
            self.named |= {"eos_token": ends[0]} if len(ends) == 1 else {}
        self._engines: dict[str, Any] = {}
        self._building = threading.Lock()

    def provenance(self, engine: type[Engine]) -> dict[str, str]:
        """Return what decides the ids, for fingerprints and for an output's metadata."""
        from importlib.metadata import version

        library(engine.package)
        return {"sha256": self.digest, "engine": f"{engine.package} {version(engine.package)}"}

    @property
    def end_id(self) -> int:
        if self.named.get("eos_token") not in self.added_ids:
            hint = "Leave out --append-eos, and add an id of your choice with `then pad --eos ID`."
            raise UsageError(f"the tokenizer {self.name!r} names no end token", hint=hint)
        return int(self.added_ids[self.named["eos_token"]])

    @functools.cached_property
    def special_pattern(self) -> re.Pattern[str]:
        """Finds the special tokens in a text as an engine does: the leftmost, and of those the longest."""
        return re.compile("|".join(map(re.escape, sorted(self.aliases, key=len, reverse=True))) or "(?!)")

    @functools.cached_property
    def pieces(self) -> dict[int, str]:
        """Each id's spelling in the vocabulary."""
        return {number: piece for ids in (spec.vocabulary(self._spec), self.added_ids) for piece, number in ids.items()}

    def are_known(self, ids: HostArray) -> HostArray:
        """Return whether each of these integers is in the vocabulary."""
        known = self._known
        return known[np.where((ids >= 0) & (ids < len(known)), ids, 0)] & (ids >= 0) & (ids < len(known))

    @functools.cached_property
    def _known(self) -> HostArray:
        return np.bincount(list(self.pieces)) > 0

    def encoder(self, parse_special: bool) -> Engine:
        """Return the engine that adds no tokens around a text. Without `parse_special`, it knows only the aliases."""
        if parse_special:
            return self._engine("parsing", lambda: self.engine_class(self._spec))
        return self._engine("aliased", lambda: self.engine_class(spec.respelled(self._spec, self.aliases)))

    def decoder(self) -> Tokenizers:
        return self._engine("decoding", lambda: Tokenizers(self._spec))

    def _engine(self, purpose: str, build: Callable[[], Built]) -> Built:
        with self._building:
            if purpose not in self._engines:
                try:
                    self._engines[purpose] = build()
                except (SeqtoolError, MemoryError):
                    raise
                except Exception as error:  # tokenizers raises the base class
                    raise UsageError(f"the tokenizer cannot be loaded: {error}", path=self.name) from error
        engine: Built = self._engines[purpose]
        return engine


def _content(token: str | Mapping[str, str]) -> str:
    return token if isinstance(token, str) else token["content"]


def _templates(configured: Any, contents: Mapping[str, str]) -> dict[str, str]:
    """Return the chat templates by name. Files of their own replace those in the config."""
    names = {"default": files.TEMPLATE, "tool_use": files.TOOL_TEMPLATE}
    in_files = {name: contents[file] for name, file in names.items() if file in contents}
    if in_files or not configured:
        return in_files
    if isinstance(configured, str):
        return {"default": configured}
    return {entry["name"]: entry["template"] for entry in configured}
