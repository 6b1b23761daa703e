"""Gathers distinct real text from folders, and writes it as the benchmark's inputs."""

import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq

SUFFIXES = (".py", ".pyi", ".h", ".md", ".rst", ".txt")
# Larger files are mostly generated tables.
LARGEST_FILE = 1 << 20
ROW_GROUP_BYTES = 8 << 20
SPECIAL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")


def gather(folders, nbytes):
    """Distinct files in a seeded order, up to this size. None spells a special token, which the peers would parse."""
    found = [os.path.join(at, name) for folder in folders for at, _, names in os.walk(folder) for name in names]
    paths = sorted(path for path in found if path.endswith(SUFFIXES))
    random.Random(0).shuffle(paths)
    documents, size = {}, 0
    for path in paths:
        try:
            with open(path, encoding="utf-8") as file:
                text = file.read(LARGEST_FILE)
        except (OSError, UnicodeDecodeError):
            continue
        is_usable = text.strip() and len(text) < LARGEST_FILE and not any(token in text for token in SPECIAL_TOKENS)
        if is_usable and text not in documents:
            documents[text] = None
            size += len(text.encode())
            if size >= nbytes:
                return list(documents)
    raise SystemExit(f"the folders hold only {size / 1e6:.0f} MB of text; name more with --text, or lower --megabytes")


def write_parquet(path, documents):
    table = pa.table({"text": documents})
    pq.write_table(table, path, row_group_size=max(1, len(table) * ROW_GROUP_BYTES // table.nbytes))


def write_json_lines(path, rows):
    with pa.output_stream(path) as file:
        for row in rows:
            file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")


def chats(documents, nbytes):
    """Chats of one to four questions of 50 to 350 characters, and answers of 200 to 1,400, cut from the documents."""
    draw, text, at = random.Random(0), "\n".join(documents)[:nbytes], 0
    while at < len(text) - 7000:
        messages = []
        for role, least, most in [("user", 50, 350), ("assistant", 200, 1400)] * draw.randint(1, 4):
            length = draw.randint(least, most)
            messages.append({"role": role, "content": text[at : at + length].strip()})
            at += length
        yield {"messages": messages}
