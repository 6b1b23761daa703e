"""Tokenizers for the tests: small ones that are written here, and real ones from the Hub."""

import json
import os
import re

import pyarrow as pa
import pytest

from samples.tokenizer import BERT, GPT2
from seqtool import Chain, Detokenize, Tokenize
from seqtool.errors import RunError
from seqtool.text.files import locate
from tests.conftest import ROOT

SAMPLE = ROOT / "samples" / "model"
END, TURN_START, TURN_END = 1000, 1001, 1002
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google-t5/t5-small"
FAMILIES = [GPT2, SMOLLM2, T5, BERT]
TEXTS = [
    "",
    " ",
    "Plain words, and I'VE 12345 of them.",
    "def f(x):\n\n    if x  >  10:\r\n\t\treturn [  1,   2]  # done\n",
    "  spaces before and after  ",
    "Größe, ação, e\u0301, Ελληνικά, русский, עברית, العربية, हिन्दी, ไทย, 日本語のテキスト, 한국어",
    "👩‍👩‍👧 🇧🇷 ❤️ 🫠",
    "\x00 \x04 \x7f \u00a0 \u2028 \ufeff \ufffd",
    "a" * 500,
]


def downloaded(name):
    try:
        locate(name)
    except RunError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(error.cause)
    return name


def sample_spec():
    return json.loads((SAMPLE / "tokenizer.json").read_text("utf-8"))


def added_token(number, content, **flags):
    off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"id": number, "content": content, "special": True, **off, **flags}


def write_model(folder, spec, **config):
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"} | config))
    return folder


def model_for(folder, template, eos="<|im_end|>"):
    """The samples' tokenizer, with this template and the tokens that it spells."""
    spelled = re.findall(r"<\|\w+\|>|<(?:start|end)_of_turn>", template)
    special = dict.fromkeys(["<s>", eos, *spelled])
    spec = sample_spec() | {"added_tokens": [added_token(*token) for token in enumerate(special, END)]}
    return write_model(folder, spec, chat_template=template, bos_token="<s>", eos_token=eos)


def llama_spec():
    """A BPE in SentencePiece's manner, as Llama 2 has."""
    merges = [["▁", "t"], ["h", "e"], ["▁t", "he"], ["▁", "▁"], ["▁", "Y"], ["e", "s"], ["▁Y", "es"]]
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *map(chr, range(33, 127))]
    vocab = {piece: number for number, piece in enumerate([*pieces, *map("".join, merges)])}
    replace = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    restore = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    single = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    return {
        "version": "1.0",
        "added_tokens": [added_token(*token) for token in enumerate(pieces[:3])],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace]},
        "pre_tokenizer": None,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
        },
        "decoder": {"type": "Sequence", "decoders": [restore, {"type": "ByteFallback"}, {"type": "Fuse"}, strip]},
        "model": {"type": "BPE", "unk_token": "<unk>", "byte_fallback": True, "vocab": vocab, "merges": merges},
    }


def ids_of(texts, tokenizer=SAMPLE, **options):
    table = pa.table({"text": pa.array(texts, pa.string())})
    return Chain(Tokenize(tokenizer=tokenizer, **options))(table)["input_ids"].to_pylist()


def text_of(rows, tokenizer=SAMPLE):
    table = pa.table({"input_ids": pa.array(rows, pa.list_(pa.int32()))})
    return Chain(Detokenize(tokenizer=tokenizer))(table)["text"].to_pylist()


def chat(*contents):
    """Messages that alternate between the user and the assistant."""
    return [{"role": ("user", "assistant")[at % 2], "content": content} for at, content in enumerate(contents)]


def labelled(messages, tokenizer=SAMPLE, columns=None, **options):
    """One chat's ids, and the text of each run of labels."""
    table = pa.table({"messages": [messages], **(columns or {})})
    (row,) = Chain(Tokenize(tokenizer=tokenizer, labels_as="labels", **options))(table).to_pylist()
    runs = [[]]
    for token, label in zip(row["input_ids"], row["labels"], strict=True):
        assert label in (token, -100)
        if label != -100:
            runs[-1].append(token)
        elif runs[-1]:
            runs.append([])
    return row["input_ids"], text_of([run for run in runs if run], tokenizer)
