"""Writes docs/verbs.md from the verbs' own help. Run it from the repository's root: python -m scripts.verbs_page"""

import inspect
import re
from pathlib import Path

from seqtool.cli.help import example_text, option_row, summary_of
from seqtool.cli.options import CommandOptions
from seqtool.verbs import VERBS, verb_class
from seqtool.verbs.base import ResultVerb

PAGE = Path(__file__).parent.parent / "docs" / "verbs.md"
OPENING = """# Verbs and options

This page is made from the code by `python -m scripts.verbs_page`, and says what `--help` says.
[command.md](command.md) has the rules for columns and values, and [expressions.md](expressions.md) those for `EXPR`.
"""


def cell(text):
    return re.sub(r"([|<*])", r"\\\1", text)


def option_table(options):
    rows = (f"| `{flags.replace('|', chr(92) + '|')}` | {cell(text)} |" for flags, text in map(option_row, options))
    return "\n".join(["| Option | Meaning |", "|---|---|", *rows])


def verb_section(name):
    verb, shared = verb_class(name), ResultVerb.options()
    paragraphs = [
        f"```text\n{part[2:]}\n```" if part.startswith("\b") else cell(part)
        for part in inspect.getdoc(verb).split("\n\n")
    ]
    if own := [option for option in verb.options() if option not in shared]:
        paragraphs.append(option_table(own))
    if common := [f"`{option.flag}`" for option in verb.options() if option in shared]:
        paragraphs.append(f"It also takes {', '.join(common)}.")
    examples = "\n\n".join(map(example_text, verb.examples))
    return "\n\n".join([f"## {name}", *paragraphs, f"```text\n{examples}\n```"])


def page():
    index = "\n".join(
        ["| Verb | Does |", "|---|---|", *(f"| [{name}](#{name}) | {cell(summary_of(name))} |" for name in VERBS)]
    )
    shared = ["## Options that verbs share", option_table(ResultVerb.options())]
    whole_run = ["## Run options", option_table(CommandOptions.options())]
    return "\n\n".join([OPENING.strip(), index, *map(verb_section, VERBS), *shared, *whole_run]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
