"""Writes a folder that Hugging Face `datasets.load_from_disk` reads."""

import json
import os

from seqtool.data.source_types import Limits
from seqtool.errors import UsageError
from seqtool.formats.huggingface import INFO, SHARD, SPLITS, STATE, listed_shards, listed_splits
from seqtool.formats.ipc.writer import StreamWriter
from seqtool.formats.writer import Target
from seqtool.runtime.resources import Resources
from seqtool.storage import filesystem
from seqtool.storage.commit import Commit, is_written_through

# Without features here, `datasets` takes them from the Arrow schema and its `huggingface` metadata.
BLANK_INFO = {"citation": "", "description": "", "homepage": "", "license": ""}


class DatasetWriter(StreamWriter):
    kind = "Hugging Face dataset"
    # `datasets` cannot load any other extension type.
    limits = Limits(extensions=("arrow.json", "datasets."))

    @classmethod
    def check(cls, target: Target) -> None:
        check_folder(target.path)
        if filesystem.is_file(os.path.join(target.path, SPLITS)):
            cause = "this folder holds a dataset's splits, which a dataset written here would hide"
            raise UsageError(
                cause, hint="Name one split's folder or a new one, or keep the column split.", path=target.path
            )

    @classmethod
    def files(cls, target: Target) -> list[str]:
        return [os.path.join(target.path, name) for name in (STATE, INFO, SHARD)]

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        folder = target.path
        super().__init__(target._replace(path=os.path.join(folder, SHARD)), commit, resources)
        for old in listed_shards(folder) or []:
            commit.remove(os.path.join(folder, old))
        state: dict[str, object] = {
            "_data_files": [{"filename": SHARD}],
            # `datasets` keys its cache of `map` results by this, so new data needs a new one.
            "_fingerprint": os.urandom(8).hex(),
            "_format_columns": None,
            "_format_kwargs": {},
            "_format_type": None,
            "_output_all_columns": False,
            "_split": None,
        }
        # The state comes last, so it is there only while the whole dataset is.
        for name, content in ((INFO, BLANK_INFO), (STATE, state)):
            commit.create(os.path.join(folder, name)).write(json.dumps(content, indent=2).encode())


def check_folder(path: str) -> None:
    if not path or is_written_through(path) or os.path.isfile(path):
        raise UsageError("a Hugging Face dataset is a folder", hint="Give -o FOLDER.", path=path)


def write_dataset_dict(folder: str, splits: list[str], commit: Commit) -> None:
    """List the splits whose datasets the commit has, and remove the folder's old dataset and other old splits."""
    listed = listed_splits(folder) or []
    old_splits = [name for name in listed if name == os.path.basename(name) and name not in (*splits, "..")]
    for old in [folder, *(os.path.join(folder, name) for name in old_splits)]:
        shards = listed_shards(old)
        if shards is not None:
            for name in (STATE, INFO, *shards):
                commit.remove(os.path.join(old, name))
    commit.create(os.path.join(folder, SPLITS)).write(json.dumps({"splits": splits}).encode())
