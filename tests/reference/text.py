"""Byte-level BPE with the samples' tokenizer, for ASCII letters, digits and single spaces."""

import json
import re
from pathlib import Path

from tests.reference.registry import defines
from tests.reference.table import Col, Refused, fresh_name

MODEL = Path(__file__).parents[2] / "samples" / "model"
SPEC = json.loads((MODEL / "tokenizer.json").read_text("utf-8"))
IDS = SPEC["model"]["vocab"]
PIECES = {number: piece for piece, number in IDS.items()}
RANKS = {tuple(merge.split()): rank for rank, merge in enumerate(SPEC["model"]["merges"])}
END = SPEC["added_tokens"][0]["id"]


def word_ids(word):
    pieces = list(word.replace(" ", "Ġ"))
    while ranked := [(RANKS[pair], at) for at in range(len(pieces)) if (pair := tuple(pieces[at : at + 2])) in RANKS]:
        _, at = min(ranked)
        pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
    return [IDS[piece] for piece in pieces]


def random_tokenize(random, table):
    if "tag" not in table or table["tag"].cell_shape is not None or table["tag"].element != "string":
        return None
    return {"tokenizer": MODEL, "column": "tag", "as_": fresh_name(table, "ids"), "append_eos": random.random() < 0.5}


@defines("tokenize", random_tokenize)
def tokenize(table, verb):
    def ids(text):
        words = re.findall(r" ?[a-zA-Z]+| ?\d+", text)
        return [number for word in words for number in word_ids(word)] + [END] * verb.append_eos

    rows = [None if text is None else ids(text) for text in table[verb.column].rows]
    return table | {verb.as_: Col(rows, "int32", ())}


def random_detokenize(random, table):
    column = table.get("y")
    if column is None or column.cell_shape != () or "int" not in column.element:
        return None
    # The first 94 ids are the printable ASCII characters.
    if any(cell is not None and cell >= 94 for row in column.rows for cell in row or ()):
        return None
    return {"tokenizer": MODEL, "column": "y", "as_": fresh_name(table, "text")}


@defines("detokenize", random_detokenize)
def detokenize(table, verb):
    rows = table[verb.column].rows
    if any(cell not in PIECES for row in rows for cell in row or ()):
        raise Refused
    return table | {verb.as_: Col([None if row is None else "".join(map(PIECES.get, row)) for row in rows], "string")}
