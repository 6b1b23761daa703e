"""`pad` gives what Hugging Face `tokenizers` gives for BERT, on the samples' text.

SEQTOOL_TEST_BERT_TOKENIZER may name a local tokenizer.json of google-bert/bert-base-uncased; else it is downloaded.
"""

import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from samples import make, tokenizer

CLS, SEP = 101, 102
SIDES = ["right", "left"]
TEXTS = [*make.paragraphs("docs.txt"), ""]


@pytest.fixture(scope="module")
def bert():
    if path := os.environ.get("SEQTOOL_TEST_BERT_TOKENIZER"):
        return os.path.abspath(path)
    try:
        return tokenizer.download(tokenizer.BERT)
    except Exception as error:  # The Hub's client raises its own errors, and those of whichever HTTP library it uses.
        if os.environ.get("CI"):
            raise
        pytest.skip(f"BERT's tokenizer could not be downloaded, and SEQTOOL_TEST_BERT_TOKENIZER is not set: {error}")


@pytest.fixture
def assert_same(cli, bert, tmp_path):
    """Checks that seqtool's options, on bare token ids, give what the tokenizer's own settings give on the text."""
    source, result = tmp_path / "bare.parquet", tmp_path / "padded.parquet"
    bare = tokenizer.bare_ids(tokenizer.load(bert), TEXTS)
    pq.write_table(pa.table({"input_ids": pa.array(bare, pa.list_(pa.int32()))}), source)

    def check(options, padding, truncation=None):
        cli(*f"pad --bos {CLS} --eos {SEP} --mask-as attention_mask {options}".split(), str(source), "-o", str(result))
        expected = tokenizer.load(bert, padding, truncation).encode_batch(TEXTS)
        assert pq.read_table(result).to_pydict() == {
            "input_ids": [encoding.ids for encoding in expected],
            "attention_mask": [encoding.attention_mask for encoding in expected],
        }

    return check


@pytest.mark.parametrize("length", [3, 32, 128, 512])
@pytest.mark.parametrize("truncate_side", SIDES)
@pytest.mark.parametrize("side", SIDES)
def test_cut_and_fill_to_a_length(assert_same, side, truncate_side, length):
    assert_same(
        f"--to {length} --side {side} --overflow truncate --truncate-side {truncate_side}",
        padding={"length": length, "direction": side},
        truncation={"max_length": length, "direction": truncate_side},
    )


@pytest.mark.parametrize("side", SIDES)
def test_fill_to_a_length_and_keep_longer_rows(assert_same, side):
    assert_same(f"--to 32 --side {side} --overflow keep", padding={"length": 32, "direction": side})


@pytest.mark.parametrize("side", SIDES)
def test_fill_to_the_longest(assert_same, side):
    assert_same(f"--to longest --side {side} --chunk-rows 5", padding={"direction": side})


@pytest.mark.parametrize("multiple", [8, 64])
@pytest.mark.parametrize("side", SIDES)
def test_fill_to_the_longest_rounded_up(assert_same, side, multiple):
    assert_same(
        f"--to longest --multiple-of {multiple} --side {side}",
        padding={"pad_to_multiple_of": multiple, "direction": side},
    )


@pytest.mark.parametrize("side", SIDES)
def test_fill_to_a_length_rounded_up(assert_same, side):
    assert_same(
        f"--to 250 --multiple-of 8 --side {side}",
        padding={"length": 250, "pad_to_multiple_of": 8, "direction": side},
    )
