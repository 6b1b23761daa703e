"""The ids are those of `transformers` itself."""

import importlib.util
import inspect
import json
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from samples.tokenizer import GPT2
from seqtool.text.engines import CHECKED_PATTERNS
from tests.text.models import (
    FAMILIES,
    SMOLLM2,
    T5,
    TEXTS,
    added_token,
    chat,
    downloaded,
    ids_of,
    labelled,
    llama_spec,
    model_for,
    sample_spec,
    text_of,
    write_model,
)
from tests.text.test_chats import CALL, WITH_TOOLS
from tests.text.test_texts import DIGITS, by_library, split_by

pytestmark = pytest.mark.slow

CODE = inspect.getsource(json.decoder) + inspect.getsource(sys.modules[__name__])
SPELLED = "a <|endoftext|><|im_end|> [SEP]"


def reference(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


@pytest.mark.parametrize("name", FAMILIES)
def test_texts(name):
    theirs, texts = reference(downloaded(name)), [*TEXTS, CODE.replace("</s>", ""), SPELLED]
    ids = theirs(texts, split_special_tokens=True).input_ids
    assert ids_of([*texts, None], name) == [*ids, None]
    assert ids_of(texts, name, no_special=True, parse_special=True) == theirs(texts, add_special_tokens=False).input_ids
    assert text_of(ids, name) == theirs.batch_decode(ids, clean_up_tokenization_spaces=False)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_text_of_several_pieces(name):
    text = (CODE.replace("</s>", "") + " ".join(TEXTS)) * 30
    assert ids_of([text], name) == reference(downloaded(name))([text], split_special_tokens=True).input_ids


def test_a_document_of_100_megabytes(host_cli):
    # `transformers` would need over 10 GB for the whole. Each block begins and ends a word, so its ids repeat.
    block = f" begin {CODE} {' '.join(TEXTS)} end"
    copies = 100_000_000 // len(block.encode()) + 1
    pq.write_table(pa.table({"text": [block * copies]}), "in.parquet")
    host_cli("tokenize", "--tokenizer", downloaded(GPT2), "in.parquet", "--keep", "input_ids", "-o", "out.arrow")
    ids = pa.ipc.open_file("out.arrow").read_all()["input_ids"].chunk(0).values.to_numpy()
    assert (ids.reshape(copies, -1) == reference(GPT2)(block, split_special_tokens=True).input_ids).all()


@pytest.mark.parametrize("changes", [{}, {"pre_tokenizer": DIGITS}, *map(split_by, CHECKED_PATTERNS)])
def test_fastokens_cuts_words_as_the_reference_does(tmp_path, changes):
    # Each byte merges with its neighbours below, so the ids show where a word ends.
    spec = sample_spec()
    singles = list(spec["model"]["vocab"])[:256]
    merges = list(dict.fromkeys(pair for it in singles for pair in (("a", it), (it, "1"), (it, "B"), ("Ġ", it))))
    vocab = {piece: number for number, piece in enumerate([*singles, *map("".join, merges)])}
    model = spec["model"] | {"vocab": vocab, "merges": merges}
    folder = write_model(tmp_path, spec | changes | {"model": model, "added_tokens": [], "normalizer": {"type": "NFC"}})
    points = [*range(0x3400), *range(0xA000, 0xAC00), *range(0xF900, 0x12000), *range(0x16000, 0x17000)]
    texts = [f"a{it}1 {it}B" for it in map(chr, [*points, *range(0x1D000, 0x1FC00)])]
    assert ids_of(texts, folder) == by_library(folder / "tokenizer.json", texts)


@pytest.mark.parametrize(
    ("spec", "config"),
    [
        (llama_spec(), {"tokenizer_class": "LlamaTokenizer"}),
        (llama_spec(), {"tokenizer_class": "LlamaTokenizerFast", "legacy": True}),
        (llama_spec(), {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
        (sample_spec(), {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}),
        (sample_spec(), {"added_tokens_decoder": {"1003": {"content": "words", "special": False}}}),
        (sample_spec() | {"added_tokens": [added_token(1000, "<|im_end|>", lstrip=True, rstrip=True)]}, {}),
    ],
)
def test_what_a_config_changes(tmp_path, spec, config):
    folder, texts = write_model(tmp_path, spec, **config), [*TEXTS, " the</s>the <|im_end|> the"]
    assert ids_of(texts, folder, parse_special=True) == reference(folder)(texts).input_ids
    assert ids_of(texts, folder) == reference(folder)(texts, split_special_tokens=True).input_ids


def test_chats():
    theirs = reference(downloaded(SMOLLM2))
    for messages in (chat(*TEXTS), [{"role": "system", "content": "Be brief."}, *chat(CODE[:2000], CODE[2000:4000])]):
        assert labelled(messages, SMOLLM2)[0] == theirs.apply_chat_template(messages, return_dict=False)


def test_a_chat_with_a_unigram_model(tmp_path):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    (path := tmp_path / "template.jinja").write_text(template)
    messages = chat("Größe?", "Ten  feet.", "Sure?", "Yes")
    ids, answers = labelled(messages, downloaded(T5), template=path)
    assert ids == reference(T5).apply_chat_template(messages, chat_template=template, return_dict=False)
    assert answers == ["Ten feet.</s>", "Yes</s>"]


def published(name):
    """A model's template, of which TRL keeps copies."""
    return (Path(importlib.util.find_spec("trl").origin).parent / "chat_templates" / f"{name}.jinja").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "end"),
    [
        ("llama3", "<|eot_id|>"),
        ("gemma", "<end_of_turn>"),
        ("phi3", "<|end|>"),
        ("qwen3", "<|im_end|>"),
        ("qwen3_training", "<|im_end|>"),
    ],
)
def test_published_templates(tmp_path, name, end):
    folder, messages = model_for(tmp_path, published(name), "</s>"), chat("Why?", "So.", "Why so?", "It is.")
    ids, answers = labelled(messages, folder)
    assert ids == reference(folder).apply_chat_template(messages, return_dict=False)
    assert answers == [f"So.{end}", f"It is.{end}"]


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "llama3_1"])
def test_published_templates_with_tools(tmp_path, name):
    folder, end = model_for(tmp_path, published(name), "</s>"), "<|eot_id|>" if "llama" in name else "<|im_end|>"
    tools = [{"type": "function", "function": {"name": "tide", "description": "High water."}}]
    ids, (call, answer) = labelled(WITH_TOOLS, folder, {"tools": [tools]})
    assert ids == reference(folder).apply_chat_template(WITH_TOOLS, tools=tools, return_dict=False)
    assert (
        call.startswith(("<tool_call>", "{"))
        and call.endswith(end)
        and json.dumps(CALL["function"]["arguments"]) in call
    )
    assert answer == f"At ten past six.{end}"
