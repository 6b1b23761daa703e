"""The commands of docs/text.md. What they write is loaded as the trainers load it."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from samples import make
from tests.conftest import ROOT
from tests.text.models import SMOLLM2, downloaded, ids_of

PAGE = (ROOT / "docs" / "text.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^## ([^\n]*)\n[^`]*?(?:`[^`]+`[^`]*?)*?^```sh\n(.*?)^```", PAGE, re.M | re.S))
EOS = 50256


def run(section, cli, change=lambda line: line):
    if not os.path.exists("samples"):
        os.symlink(ROOT / "samples", "samples")
    for line in SECTIONS[section].replace("\\\n", " ").splitlines():
        assert cli(*shlex.split(change(line))[1:]).stderr == ""


def clean_documents():
    """Each sample document once, but for the one in the evaluation set."""
    texts = [text for number, text in enumerate(make.paragraphs("docs.txt")) if number != 4]
    return ids_of(texts, downloaded("gpt2"), append_eos=True)


def test_the_page_has_these_recipes():
    assert list(SECTIONS) == ["Pretraining", "Fine-tuning", "Preference pairs"]


def test_pretraining(cli):
    expected = clean_documents()
    run("Pretraining", cli)
    found = []
    for split in ("train", "val"):
        # llm.c's header is 256 int32: its magic number, the version and the count of tokens.
        path = f"out/tokens/{split}-00000.bin"
        header, tokens = np.fromfile(path, "<i4", 256), np.fromfile(path, "<u2", offset=1024)
        assert header[:3].tolist() == [20240520, 1, len(tokens)]
        found += [row.tolist() for row in np.split(tokens, np.flatnonzero(tokens == EOS)[:-1] + 1)]
    assert sorted(found) == sorted(expected) and found[:10] != expected[:10]


@pytest.mark.slow
def test_megatron_loads_the_pretraining_data(host_cli, recwarn):
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    expected = clean_documents()
    run("Pretraining", host_cli, lambda line: re.sub("--format llmc.*", "--format megatron -o 'out/{split}'", line))
    # Its rows are views of a mapping, which it closes when it is freed.
    datasets = [IndexedDataset(f"out/{split}") for split in ("train", "val")]
    assert sorted(row.tolist() for dataset in datasets for row in dataset[:]) == sorted(expected)


@pytest.mark.slow
def test_a_model_has_the_same_loss_on_packed_chats_as_on_each_alone(host_cli):
    import torch
    from datasets import load_from_disk
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    tokenizer = AutoTokenizer.from_pretrained(downloaded(SMOLLM2))
    run("Fine-tuning", host_cli)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.5, **sizes)).eval()

    def encoded(messages, **options):
        return tokenizer.apply_chat_template(messages, return_dict=False, **options)

    total = count = 0
    for row in json.loads(Path("samples/chats.json").read_text("utf-8")):
        messages = row["messages"]
        ids = encoded(messages)
        labels = [-100] * len(ids)
        for turn in (turn for turn, message in enumerate(messages) if message["role"] == "assistant"):
            # A line break follows the token that ends the turn.
            start, stop = (
                len(encoded(messages[:turn], add_generation_prompt=True)),
                len(encoded(messages[: turn + 1])) - 1,
            )
            labels[start:stop] = ids[start:stop]
        learned = len(labels) - labels.count(-100)
        total += model(torch.tensor([ids]), labels=torch.tensor([labels])).loss.item() * learned
        count += learned
    packed = load_from_disk("out/sft").with_format("torch")[:]
    assert (packed["labels"] != -100).sum() == count
    assert model(**packed, use_cache=False).loss.item() == pytest.approx(total / count, rel=1e-5)


@pytest.mark.slow
def test_trl_collates_the_preference_pairs(host_cli):
    from datasets import load_from_disk
    from transformers import AutoTokenizer
    from trl.trainer.dpo_trainer import DataCollatorForPreference

    tokenizer = AutoTokenizer.from_pretrained(downloaded(SMOLLM2))
    run("Preference pairs", host_cli)
    batch = DataCollatorForPreference(tokenizer.pad_token_id)(list(load_from_disk("out/dpo")))
    pairs = list(map(json.loads, Path("samples/pairs.jsonl").read_text("utf-8").splitlines()))
    chats = [pair[side] for side in ("chosen", "rejected") for pair in pairs]
    rows = zip(batch["input_ids"], batch["attention_mask"], batch["completion_mask"], chats, strict=True)
    for ids, attended, completion, chat in rows:
        assert ids[attended == 1].tolist() == tokenizer.apply_chat_template(chat, return_dict=False)
        assert tokenizer.decode(ids[completion == 1]) == f"{chat[-1]['content']}<|im_end|>\n"
