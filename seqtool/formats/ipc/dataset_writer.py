"""Writes a folder that Hugging Face `datasets.load_from_disk` reads."""

import json
import os

from seqtool.data.source_types import Limits
from seqtool.errors import UsageError
from seqtool.formats.huggingface import INFO, SHARD, SPLITS, STATE, listed_shards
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
        if not target.path or is_written_through(target.path) or os.path.isfile(target.path):
            raise UsageError("a Hugging Face dataset is a folder", hint="Give -o FOLDER.", path=target.path)
        if filesystem.is_file(os.path.join(target.path, SPLITS)):
            cause = "this folder holds a dataset's splits, which a dataset written here would hide"
            raise UsageError(cause, hint="Name one split's folder, or a new one.", path=target.path)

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
