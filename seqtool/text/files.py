"""Finds a tokenizer's files, on the disk or on the Hugging Face Hub, and reads them."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from seqtool.errors import RunError, UsageError
from seqtool.options.kinds import Kind, text
from seqtool.text.extra import library

TOKENIZER = "tokenizer.json"
CONFIG = "tokenizer_config.json"
SPECIAL_TOKENS = "special_tokens_map.json"
MODEL_CONFIG = "config.json"
TEMPLATE = "chat_template.jinja"
TOOL_TEMPLATE = "additional_chat_templates/tool_use.jinja"
COMPANIONS = (CONFIG, SPECIAL_TOKENS, MODEL_CONFIG, TEMPLATE, TOOL_TEMPLATE)
WHAT_IT_TAKES = "Give a tokenizer.json, a folder that holds one, or a model's name on the Hugging Face Hub."


def _path_or_name(value: Any) -> str:
    word: str = text("").convert(value)
    # A worker has another working folder, and would take a relative path for a name.
    return os.path.abspath(word) if os.path.exists(word) else word


# No folder counts as a whole, since a model's has its weights too.
TOKENIZER_NAME = Kind("T", _path_or_name, path_pattern=r"^(.+\.json)$")


def locate(name: str) -> dict[str, str]:
    """Return the paths of a tokenizer's files, by their usual names. Only a tokenizer.json has companions."""
    if os.path.isfile(name) and os.path.basename(name) != TOKENIZER:
        return {TOKENIZER: name}
    if os.path.exists(name):
        folder = name if os.path.isdir(name) else os.path.dirname(name)
    elif re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) and not name.endswith(".json"):
        folder = _hub_folder(name)
    else:
        raise UsageError(f"there is no tokenizer at {name!r}", hint=WHAT_IT_TAKES)
    paths = {file: os.path.join(folder, file) for file in (TOKENIZER, *COMPANIONS)}
    if not os.path.isfile(paths[TOKENIZER]):
        hint = "transformers writes one: AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)"
        raise UsageError(f"{name!r} has no {TOKENIZER}", hint=hint)
    return {file: path for file, path in paths.items() if os.path.isfile(path)}


def is_at_hand(name: str) -> bool:
    """Return whether a tokenizer is on this machine already."""
    return os.path.exists(name) or _cached_folder(name) is not None


def _hub_folder(name: str) -> str:
    """Return a model's folder in the Hub's cache. The network is used only for one that is not there."""
    cached = _cached_folder(name)
    if cached is not None and (os.path.isfile(os.path.join(cached, CONFIG)) or os.path.exists(_no_config_mark(cached))):
        return cached
    download = library("huggingface_hub").snapshot_download
    try:
        with library("huggingface_hub.utils").disable_progress_bars():
            folder = str(download(name, allow_patterns=[TOKENIZER, *COMPANIONS]))
    except Exception as error:  # The client raises its own errors, and those of whichever HTTP library it uses.
        if cached is not None:
            return cached
        reason = str(error).strip().partition("\n")[0]
        cause = f"{name!r} is no file or folder, and could not be fetched from the Hugging Face Hub: {reason}"
        raise RunError(cause, hint=f"{WHAT_IT_TAKES} A private or gated model needs HF_TOKEN.") from error
    if not os.path.isfile(os.path.join(folder, CONFIG)):
        mark = Path(_no_config_mark(folder))
        with contextlib.suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
    return folder


def _no_config_mark(folder: str) -> str:
    """Return the file by which the Hub's cache remembers that this revision has no config."""
    snapshots, revision = os.path.split(folder)
    return os.path.join(os.path.dirname(snapshots), ".no_exist", revision, CONFIG)


def _cached_folder(name: str) -> str | None:
    """Find the main branch in the cache's documented layout. The client's own look-up takes 0.5 s to import."""
    cache = library("huggingface_hub.constants").HF_HUB_CACHE
    repository = os.path.join(cache, f"models--{name.replace('/', '--')}")
    branch = os.path.join(repository, "refs", "main")
    if not os.path.isfile(branch):
        return None
    folder = os.path.join(repository, "snapshots", read_text(branch).strip())
    return folder if os.path.isfile(os.path.join(folder, TOKENIZER)) else None


def read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise UsageError(f"it cannot be read: {error.strerror}", path=path) from None
    except UnicodeDecodeError:
        raise UsageError("it is not UTF-8 text", path=path) from None


def parse_object(content: str, path: str) -> dict[str, Any]:
    if content.startswith("version https://git-lfs"):
        raise UsageError("it is a Git LFS pointer", hint="Fetch the file itself with `git lfs pull`.", path=path)
    try:
        parsed = json.loads(content)
    except ValueError as error:
        raise UsageError(f"it is not JSON: {error}", path=path) from None
    if not isinstance(parsed, dict):
        raise UsageError("it is not a JSON object", path=path)
    return parsed
