"""The libraries that read seqtool's output accept it, and those that do the same jobs agree with it."""

import os
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from samples import make, tokenizer
from tests.conftest import ROOT
from tests.recipes_page import commands, run_section
from tests.verbs.files import ragged, result

pytestmark = pytest.mark.slow

EOS = 50256
DOCS = pq.read_table(ROOT / "samples" / "docs.parquet").to_pylist()
DISTILGPT2 = "distilbert/distilgpt2"


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    # Else `load_dataset` reports its use to a server.
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return datasets


@pytest.fixture
def labelled(datasets, host_cli):
    """Saves a dataset whose features are more than its types."""
    features = {"ids": datasets.List(datasets.Value("int32")), "label": datasets.ClassLabel(names=["bad", "good"])}
    rows = {"ids": [[1, 2, 3], [4]], "label": [1, 0]}
    datasets.Dataset.from_dict(rows, datasets.Features(features)).save_to_disk("saved")
    return "saved"


@pytest.mark.parametrize(
    ("output", "builder"), [("out.parquet", "parquet"), ("out.arrow", "arrow"), ("out.arrows", "arrow"), ("out", None)]
)
def test_datasets_keeps_untouched_features_and_sees_changed_ones(datasets, host_cli, labelled, output, builder):
    steps = ["pad", "--to", 4, "--mask-as", "mask", "then", "cast", "-c", "ids", "--to", "uint16"]
    host_cli(*steps, labelled, "-o", output, *["--format", "hf"] * (builder is None))
    if builder == "arrow" and output.endswith("s"):
        loaded = datasets.Dataset.from_file(output)
    else:
        loaded = (
            datasets.load_dataset(builder, data_files=output)["train"] if builder else datasets.load_from_disk(output)
        )
    assert loaded[:] == {"ids": [[1, 2, 3, 0], [4, 0, 0, 0]], "label": [1, 0], "mask": [[1, 1, 1, 0], [1, 0, 0, 0]]}
    assert loaded.features["label"].names == ["bad", "good"]
    assert loaded.features["ids"] == datasets.List(datasets.Value("uint16"), length=4)


def test_datasets_loads_a_folder_that_was_rewritten_in_place(datasets, host_cli):
    features = {"ids": datasets.List(datasets.Value("int32")), "label": datasets.ClassLabel(names=["a", "b"])}
    rows = {"ids": [[1, 2, 3], [], [65535], [4, 5]], "label": [0, 1, 1, 0]}
    (original := datasets.Dataset.from_dict(rows, datasets.Features(features))).save_to_disk("saved", num_shards=2)
    host_cli("convert", "saved", "--format", "hf", "-o", "saved")
    loaded = datasets.load_from_disk("saved")
    assert (loaded.features, loaded.to_dict()) == (original.features, rows)
    assert loaded._fingerprint != original._fingerprint


def test_datasets_reads_json_lines(datasets, host_cli):
    host_cli("convert", ROOT / "samples" / "docs.parquet", "-o", "docs.jsonl")
    assert datasets.load_dataset("json", data_files="docs.jsonl")["train"].to_list() == DOCS


def test_datasets_does_not_map_a_new_output_from_its_cache(datasets, host_cli, labelled):
    def lengths(size):
        host_cli("slice", "--first", size, labelled, "--format", "hf", "-o", "out")
        return datasets.load_from_disk("out").map(lambda row: {"n": len(row["ids"])})[:]["n"]

    assert (lengths(1), lengths(2)) == ([1, 1], [2, 1])


@pytest.fixture(scope="module")
def megatron():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of each GPU library that it lacks.
        from megatron.core.datasets import indexed_dataset
    return indexed_dataset


def test_megatron_reads_the_documents(megatron, host_cli):
    run_section("Pretraining")
    dataset = megatron.IndexedDataset("out/docs")
    assert [dataset[row].tolist() for row in range(len(dataset))] == [[*row["input_ids"], EOS] for row in DOCS]
    assert dataset[0].dtype == np.uint16
    assert dataset.document_indices.tolist() == list(range(len(DOCS) + 1))


def test_what_megatron_wrote_is_read(megatron, host_cli):
    builder = megatron.IndexedDatasetBuilder("theirs.bin", np.int32)
    for row in DOCS:
        builder.add_document(row["input_ids"], [len(row["input_ids"])])
    builder.finalize("theirs.idx")
    host_cli("convert", "theirs.idx", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["values"].to_pylist() == [row["input_ids"] for row in DOCS]


def test_distilgpt2_has_the_loss_of_the_collator(datasets, host_cli):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, DataCollatorForSeq2Seq

    run_section("Fine-tuning")
    ours = datasets.load_from_disk("out/chat").with_format("torch")[:]
    shifted = datasets.Dataset.from_parquet("out/shifted.parquet").with_format("torch")[:]

    words = AutoTokenizer.from_pretrained(DISTILGPT2, padding_side="left", pad_token="<|endoftext|>")
    examples = []
    for pair in make.paragraphs("chat.txt"):
        question, answer = pair.split("\n")
        prompt, completion = words.encode(question + "\n"), [*words.encode(answer), words.eos_token_id]
        examples.append({"input_ids": (prompt + completion)[:32], "labels": ([-100] * len(prompt) + completion)[:32]})
    theirs = DataCollatorForSeq2Seq(words, padding="max_length", max_length=32)(examples)
    assert {name: it.tolist() for name, it in ours.items()} == {name: it.tolist() for name, it in theirs.items()}

    model = AutoModelForCausalLM.from_pretrained(DISTILGPT2).eval()
    with torch.no_grad():
        loss, collated, from_shifted = (model(**batch).loss.item() for batch in (ours, theirs, shifted))
    assert 0 < loss < np.log(words.vocab_size), "finite, and better than guessing"
    assert loss == collated == from_shifted


@pytest.mark.parametrize(("size", "stride"), [(8, 0), (8, 3), (16, 15), (35, 10), (512, 128)])
def test_windows_are_those_of_tokenizers(host_cli, size, stride):
    """Version 1 of `tokenizers` has no stride, so this needs the version that `transformers` uses."""
    gpt2 = tokenizer.load(tokenizer.download(tokenizer.GPT2), truncation={"max_length": size, "stride": stride})
    encodings = gpt2.encode_batch([row["text"] for row in DOCS], add_special_tokens=False)
    expected = [
        {"text": row["text"], "input_ids": window.ids}
        for row, encoding in zip(DOCS, encodings, strict=True)
        for window in (encoding, *encoding.overflowing)
    ]
    windows = result(host_cli, f"window --size {size} --step {size - stride}", pa.Table.from_pylist(DOCS))
    assert windows.to_pylist() == expected


@pytest.mark.parametrize(("overflow", "strategy"), [("split", "bfd_split"), ("truncate", "bfd")])
@pytest.mark.parametrize(("to", "buffer_rows"), [(64, 100), (2048, 1000), (2048, 10_000)])
def test_best_fit_packs_as_trl_does(datasets, host_cli, to, buffer_rows, overflow, strategy):
    from trl import pack_dataset

    table = pa.table({"x": ragged(np.random.default_rng(to).lognormal(np.log(to / 4), 1.2, 3000).astype(int))})
    theirs = pack_dataset(datasets.Dataset(table), to, strategy, {"batch_size": buffer_rows}).data.table
    options = (
        f"--to {to} --strategy best-fit --overflow {overflow} --buffer-rows {buffer_rows} --lengths-as seq_lengths"
    )
    ours = result(host_cli, f"pack {options}", table)
    assert ours.cast(theirs.schema).equals(theirs)


def test_the_pretraining_recipe_packs_as_trl_does(datasets, host_cli):
    from trl import pack_dataset

    os.symlink(ROOT / "samples", "samples")
    host_cli(*commands("Pretraining")[0], *["samples/docs.parquet"] * 19)
    documents = datasets.Dataset.from_dict({"x": [[*row["input_ids"], EOS] for row in DOCS] * 20})
    theirs = pack_dataset(documents, 2048, "bfd_split", {"batch_size": 10_000})[:]
    ids, positions, lengths = (np.load(f"out/packed/{name}.npy") for name in ("input_ids", "position_ids", "length"))
    assert [row[:length].tolist() for row, length in zip(ids, lengths, strict=True)] == theirs["x"]
    counted = [[at for length in row for at in range(length)] for row in theirs["seq_lengths"]]
    assert [row[:length].tolist() for row, length in zip(positions, lengths, strict=True)] == counted

    import torch
    from transformers.masking_utils import find_packed_sequence_indices
    from transformers.modeling_flash_attention_utils import prepare_fa_kwargs_from_position_ids

    # Each document is one attention segment, and so is each row's padding.
    segments = [[*row, 2048 - sum(row)] if sum(row) < 2048 else row for row in theirs["seq_lengths"]]
    (bounds, _), _ = prepare_fa_kwargs_from_position_ids(torch.from_numpy(positions))
    assert bounds.diff().tolist() == [length for row in segments for length in row]
    assert [row.bincount().tolist() for row in find_packed_sequence_indices(torch.from_numpy(positions))] == segments
