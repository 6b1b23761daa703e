"""Reads and edits a spec: the parsed content of a tokenizer.json."""

from collections.abc import Mapping
from typing import Any, TypeAlias

Spec: TypeAlias = dict[str, Any]

_TOKEN_FLAGS = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": False}
# The model types for which `transformers` follows these two classes. None is a folder without a config.json.
_GPT2_TYPES = {None, "llama", "gpt2", "gpt_neo", "gptj", "codegen", "dbrx", "emu3", "opt", "phi", "starcoder2"}
_LLAMA_TYPES = {None, "llama", "idefics", "idefics2"}


def members(component: Spec | None) -> list[Spec]:
    """Return the steps of a normalizer, pre-tokenizer or post-processor, with any Sequence taken apart."""
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    (steps,) = (value for value in component.values() if isinstance(value, list))
    return [member for step in steps for member in members(step)]


def vocabulary(spec: Spec) -> Mapping[str, int]:
    """Return the ids of the model's own tokens."""
    vocab = spec["model"]["vocab"]
    return vocab if isinstance(vocab, dict) else {piece: number for number, (piece, _) in enumerate(vocab)}


def is_byte_level(spec: Spec) -> bool:
    return any(step["type"] == "ByteLevel" for step in members(spec.get("pre_tokenizer")))


def surrounding_ids(spec: Spec) -> tuple[list[int], list[int]]:
    """Return the ids that the post-processor puts before a text, and after it."""
    before: list[int] = []
    after: list[int] = []
    for step in members(spec.get("post_processor")):
        if step["type"] in ("BertProcessing", "RobertaProcessing"):
            before, after = [step["cls"][1], *before], [*after, step["sep"][1]]
        elif step["type"] == "TemplateProcessing":
            ids: list[int | None] = []
            for piece in step["single"]:
                is_text = "Sequence" in piece
                ids += (
                    [*before, None, *after] if is_text else step["special_tokens"][piece["SpecialToken"]["id"]]["ids"]
                )
            text_at = ids.index(None)
            before, after = ([it for it in part if it is not None] for part in (ids[:text_at], ids[text_at:]))
    return before, after


def as_transformers_builds_it(spec: Spec, config: Spec, model_type: str | None, named: list[str]) -> Spec:
    """Return the spec with what `transformers` changes by a tokenizer_config.json, which has the `named` tokens."""
    spec = spec | {"added_tokens": _added_tokens(spec, config, named)}
    tokenizer_class = str(config.get("tokenizer_class")).removesuffix("Fast")
    prefix_space = config.get("add_prefix_space")
    if "merges" not in spec["model"]:
        return spec
    if is_byte_level(spec):
        if tokenizer_class == "RobertaTokenizer" or (tokenizer_class == "GPT2Tokenizer" and model_type in _GPT2_TYPES):
            step = {"type": "ByteLevel", "add_prefix_space": bool(prefix_space), "trim_offsets": True}
            return spec | {"normalizer": None, "pre_tokenizer": step}
    elif tokenizer_class == "LlamaTokenizer" and model_type in _LLAMA_TYPES:
        scheme = "never" if prefix_space is False else "always" if config.get("legacy") else "first"
        step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}
        return spec | {"normalizer": None, "pre_tokenizer": step}
    return spec


def _added_tokens(spec: Spec, config: Spec, named: list[str]) -> list[Spec]:
    configured = [token | {"id": int(number)} for number, token in config.get("added_tokens_decoder", {}).items()]
    tokens = {token["content"]: token for token in [*spec.get("added_tokens", []), *configured]}
    if missing := [content for content in named if content not in tokens]:
        ids = vocabulary(spec)
        tokens |= {it: {"id": ids[it], "content": it, "special": True} for it in missing if it in ids}
    complete = [
        {"id": token["id"], "content": content} | {flag: token.get(flag, off) for flag, off in _TOKEN_FLAGS.items()}
        for content, token in tokens.items()
    ]
    return sorted(complete, key=lambda token: token["id"])


def respelled(spec: Spec, aliases: Mapping[str, str]) -> Spec:
    """Return the spec in which only these aliases give the special tokens.

    Asking an engine to split special tokens is not enough: a model such as T5's has them among its own pieces.
    """
    model = dict(spec["model"])
    if isinstance(model["vocab"], list):
        model["vocab"] = [[aliases.get(piece, piece), score] for piece, score in model["vocab"]]
    else:
        vocab = model["vocab"] = dict(model["vocab"])
        own = aliases.keys() & vocab.keys()
        if "merges" in model and any(it[:at] in vocab and it[at:] in vocab for it in own for at in range(len(it))):
            pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
            model["merges"] = [pair for pair in pairs if own.isdisjoint([*pair, "".join(pair)])]
        vocab |= {aliases[token]: vocab.pop(token) for token in own}
    if model.get("unk_token") in aliases:
        model["unk_token"] = aliases[model["unk_token"]]
    added = [
        token | {"content": aliases.get(token["content"], token["content"])}
        for token in spec["added_tokens"]
        if token["content"] in aliases or not token["special"]
    ]
    return spec | {"model": model, "added_tokens": added}
