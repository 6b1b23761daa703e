"""`seqtool info`: describes an input."""

import json
import shutil
import sys
from typing import Any

from seqtool.api.info.describe import describe
from seqtool.cli.info_text import info_text
from seqtool.cli.options import INFO_RUN_OPTIONS, InfoOptions
from seqtool.cli.progress import watching
from seqtool.cli.terminal import is_terminal, require_input, say
from seqtool.options.run import RunOptions


def run(given: dict[str, Any], inputs: list[str]) -> None:
    own = InfoOptions(**{field: value for field, value in given.items() if field not in INFO_RUN_OPTIONS})
    shared = {field: value for field, value in given.items() if field in INFO_RUN_OPTIONS}
    options = RunOptions(keep=own.keep, device="cpu", **shared)
    require_input(inputs)
    with watching(is_terminal(sys.stderr)) as observer:
        facts = describe(inputs, options, own.to, observer, own.tokenizer)
    has_blocks = (sys.stdout.encoding or "utf-8").lower().startswith("utf")
    say(json.dumps(facts, indent=2) if own.json else info_text(facts, shutil.get_terminal_size().columns, has_blocks))
