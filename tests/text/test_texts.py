"""`tokenize` on plain text, and `detokenize`. They run with tokenizers 0.23 and 1.x."""

import json
import os
import shutil
import sys
from importlib.metadata import version

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from samples import make, tokenizer
from seqtool import Chain, Tokenize
from seqtool.errors import DataError, RunError, UsageError
from seqtool.text import encoding
from seqtool.text.engines import CHECKED_PATTERNS
from seqtool.text.files import locate
from tests.text.models import (
    END,
    FAMILIES,
    SAMPLE,
    SMOLLM2,
    T5,
    TEXTS,
    TURN_END,
    added_token,
    downloaded,
    ids_of,
    llama_spec,
    sample_spec,
    text_of,
    write_model,
)

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}


def split_by(pattern):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, BYTE_LEVEL | {"use_regex": False}]}}


def by_library(path, texts):
    return [row.ids for row in tokenizer.load(path).encode_batch(texts)]


def engine_of(folder):
    result = Chain(Tokenize(tokenizer=folder))(pa.table({"text": ["a"]}))
    return json.loads(result.schema.metadata[b"seqtool.tokenizers"])["input_ids"]["engine"].split()[0]


DIGITS = {"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": True}, BYTE_LEVEL]}
VARIANTS = [
    ({}, "fastokens"),
    ({"pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True}}, "fastokens"),
    ({"pre_tokenizer": DIGITS, "normalizer": {"type": "NFC"}}, "fastokens"),
    *((split_by(pattern), "fastokens") for pattern in CHECKED_PATTERNS),
    (split_by(r"\w+|\s+"), "tokenizers"),
    ({"normalizer": {"type": "Lowercase"}}, "tokenizers"),
    (llama_spec(), "tokenizers"),
]


@pytest.mark.parametrize(("changes", "engine"), VARIANTS)
def test_the_ids_are_the_librarys(tmp_path, changes, engine):
    folder = write_model(tmp_path, sample_spec() | changes)
    assert ids_of(TEXTS, folder) == by_library(folder / "tokenizer.json", TEXTS)
    assert engine_of(folder) == engine


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != SMOLLM2])
def test_real_tokenizers(name):
    assert ids_of(TEXTS, downloaded(name)) == by_library(locate(name)["tokenizer.json"], TEXTS)


@pytest.mark.parametrize("changes", [{}, split_by(CHECKED_PATTERNS[0]), llama_spec()])
def test_a_long_text_is_cut_where_that_changes_no_id(tmp_path, monkeypatch, changes):
    monkeypatch.setattr(encoding, "CALL_CHARACTERS", 300)
    folder = write_model(tmp_path, sample_spec() | changes)
    texts = ["short", "\n\n".join(make.paragraphs("docs.txt") + TEXTS), "x" * 1000, "", "the " * 400]
    texts.append(json.dumps([{"n": 7**power, "s": f"{power} 1,5\n"} for power in range(300)]))
    assert ids_of(texts, folder) == by_library(folder / "tokenizer.json", texts)


@pytest.mark.parametrize(("text", "ids"), [("a\u2e43b", [100]), ("a\U000105c9", [100])])
def test_bert_gets_the_ids_of_transformers_or_none(text, ids):
    name = downloaded(tokenizer.BERT)
    if version("tokenizers").startswith("0."):
        assert ids_of([text], name, no_special=True) == [ids]
    else:
        with pytest.raises(DataError, match=rf"(?s)row 1.*U\+{ord(text[1]):X}.*tokenizers<1"):
            ids_of(["é", text, "a"], name)


def test_tokens_around_a_text(tmp_path):
    folder = write_model(tmp_path, llama_spec(), eos_token="</s>")
    ((the,),) = ids_of(["the"], folder, no_special=True)
    assert ids_of(["the", "", None, ""], folder, append_eos=True) == [[1, the, 2], [1, 2], None, [1, 2]]
    assert ids_of(["the"], folder, no_special=True, append_eos=True) == [[the, 2]]


def test_the_end_token_is_not_doubled():
    assert ids_of(["", "a"], downloaded(T5), append_eos=True) == ids_of(["", "a"], T5) == [[1], [3, 9, 1]]


def test_the_end_token_of_a_model_that_names_none(tmp_path):
    assert ids_of([""], downloaded(tokenizer.GPT2), append_eos=True) == [[50256]]
    with pytest.raises(UsageError, match=r"(?s)names no end token.*pad --eos"):
        ids_of([""], downloaded(tokenizer.BERT), append_eos=True)


def test_text_that_spells_a_special_token_stays_text():
    text = "a<|im_end|> <|endoftext|>"
    (ids,) = ids_of([text])
    assert max(ids) < END and text_of([ids]) == [text]
    assert ids_of([text], parse_special=True) == [[64, TURN_END, 220, END]]


def test_it_stays_text_where_the_model_has_the_token_too(tmp_path):
    spec = sample_spec()
    the = spec["model"]["vocab"]["he"]
    folder = write_model(tmp_path, spec | {"added_tokens": [added_token(the, "he"), added_token(0, "!")]})
    (ids,) = ids_of(["he!"], folder)
    assert the not in ids and text_of([ids], folder) == ["he!"]
    (ids,) = ids_of(["<del>a </s> <extra_id_0>"], downloaded(T5), no_special=True)
    assert not {1, 32099} & set(ids)
    assert ids_of(["</s><extra_id_0>"], T5, no_special=True, parse_special=True) == [[1, 32099]]


@pytest.mark.parametrize("spec", [sample_spec(), llama_spec()])
def test_truncation_padding_and_dropout_are_not_applied(tmp_path, spec):
    truncation = {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0}
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "!"}
    set_up = spec | {"truncation": truncation, "padding": padding, "model": spec["model"] | {"dropout": 0.5}}
    assert ids_of(TEXTS, write_model(tmp_path / "set", set_up)) == ids_of(TEXTS, write_model(tmp_path / "plain", spec))


@pytest.mark.parametrize("kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())])
def test_layouts_of_text(kind):
    texts = ["b", None, "a", "", "b"]
    table = pa.table({"body": pa.array(["cut off", *texts]).cast(kind)[1:]})
    result = Chain.parse(f"shuffle then tokenize --tokenizer {SAMPLE}")(table, chunk_rows=2)
    assert result["input_ids"].to_pylist() == ids_of(result["body"].to_pylist())
    assert result["input_ids"].type == pa.list_(pa.int32())


def test_the_column_is_the_only_one_or_text():
    chain = Chain(Tokenize(tokenizer=SAMPLE))
    assert chain(pa.table({"url": ["a"], "text": ["b"]}))["input_ids"].to_pylist() == [[65]]
    with pytest.raises(UsageError, match=r"(?s)several columns of text: 'url', 'body'.*-c url"):
        chain(pa.table({"url": ["a"], "body": ["b"]}))
    with pytest.raises(UsageError, match="no column of texts"):
        chain(pa.table({"n": [1]}))
    with pytest.raises(UsageError, match="--labels-as needs a column of chats"):
        ids_of(["a"], labels_as="labels")


def test_later_steps_run_on_the_device_and_count_what_they_cut(cli):
    pq.write_table(pa.table({"text": ["the tide", "a"]}), "in.parquet")
    line = f"tokenize --tokenizer {SAMPLE} then pad --to 2 --overflow truncate in.parquet -o out.parquet".split()
    cli(*line)
    assert pq.read_table("out.parquet")["input_ids"].to_pylist() == [[83, 258], [64, 0]]
    assert "40" in cli(*line, "--max-dropped", "30%", status=3).stderr


def test_bytes_that_are_no_text_name_their_row():
    texts = pa.array([b"a", b"b", b"c\xff"]).view(pa.string())
    with pytest.raises(DataError, match=r"row 2.*UTF-8"):
        Chain(Tokenize(tokenizer=SAMPLE))(pa.table({"text": texts}))


def test_a_text_that_the_model_refuses_names_its_row(tmp_path):
    model = {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "missing"}
    folder = write_model(tmp_path, {"version": "1.0", "model": model})
    with pytest.raises(DataError, match=r"row 1.*refuses the text"):
        ids_of(["a", "b", "a"], folder)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "not JSON"),
        ('{"a": 1}', "not a tokenizer"),
        ('{"model": {"type": "Other", "vocab": {}}}', "cannot be loaded"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_file_that_is_no_tokenizer(tmp_path, content, cause):
    (tmp_path / "mine.json").write_text(content)
    with pytest.raises(UsageError, match=rf"(?s)mine\.json.*{cause}"):
        ids_of(["a"], tmp_path / "mine.json")


def test_a_path_without_a_tokenizer(tmp_path):
    with pytest.raises(UsageError, match=r"has no tokenizer\.json"):
        ids_of(["a"], tmp_path)
    for name in ("model/", "./model", "model/tokenizer.json"):
        with pytest.raises(UsageError, match="there is no tokenizer at"):
            ids_of(["a"], name)


def test_a_name_in_the_hubs_cache_needs_no_network(tmp_path, monkeypatch):
    import huggingface_hub

    repository = tmp_path / "models--somebody--small"
    shutil.copytree(SAMPLE, repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    asked = []

    def refuse(name, **_):
        asked.append(name)
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    assert ids_of(TEXTS, "somebody/small") == ids_of(TEXTS)
    with pytest.raises(RunError, match=r"'somebody/other' is no file or folder, and could not be fetched.*no route"):
        ids_of(["a"], "somebody/other")
    assert asked == ["somebody/other"]

    # A model without a config is asked for it once.
    folder = repository / "snapshots" / ("0" * 40)
    (folder / "tokenizer_config.json").unlink()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **_: asked.append(name) or folder)
    assert ids_of(TEXTS, "somebody/small") == ids_of(TEXTS, "somebody/small")
    assert asked == ["somebody/other", "somebody/small"]


@pytest.mark.parametrize("package", ["fastokens", "huggingface_hub.constants"])
def test_without_the_extra(monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UsageError, match=r"pip install 'seqtool\[text\]'"):
        ids_of(["a"], SAMPLE if package == "fastokens" else "somebody/small")


def test_resume_follows_the_tokenizers_content_and_not_its_weights(host_cli):
    shutil.copytree(SAMPLE, "model")
    os.mkdir("in")
    pq.write_table(pa.table({"text": ["the"]}), "in/a.parquet")

    def run():
        host_cli(*["tokenize", "--tokenizer", "model", "--append-eos", "in", "-o", "out/", "--resume"])
        return os.stat("out/a.parquet").st_ino, pq.read_table("out/a.parquet")

    inode, first = run()
    with open("model/model.safetensors", "w") as weights:
        weights.write("trained further")
    assert run()[0] == inode
    with open("model/tokenizer_config.json", "w") as config:
        json.dump({"eos_token": "<|im_end|>"}, config)
    second = run()[1]
    assert second["input_ids"].to_pylist() == [[83, 258, TURN_END]]
    notes = [json.loads(table.schema.metadata[b"seqtool.tokenizers"])["input_ids"] for table in (first, second)]
    assert notes[0]["sha256"] != notes[1]["sha256"] and notes[0]["engine"].startswith("fastokens 0.")

    # The note stays through later steps, but not where it is untrue of some rows.
    pq.write_table(first, "first.parquet")
    host_cli("reverse", "first.parquet", "-o", "same.parquet")
    assert pq.read_schema("same.parquet").metadata == first.schema.metadata
    host_cli("reverse", "first.parquet", "out/a.parquet", "-o", "mixed.parquet")
    assert b"seqtool.tokenizers" not in (pq.read_schema("mixed.parquet").metadata or {})


def test_detokenize_gives_the_text_back():
    assert text_of(ids_of([*TEXTS, None], append_eos=True)) == [*(f"{text}<|endoftext|>" for text in TEXTS), None]


@pytest.mark.parametrize(("bad", "cause"), [(1003, "1003 is not in"), (-100, "filter -c"), (None, "is null")])
def test_an_id_outside_the_vocabulary(bad, cause):
    with pytest.raises(DataError, match=rf"(?s)row 2.*{cause}"):
        text_of([[1], [], [bad, 2]])
