"""Writes docs/verbs.md from the verbs' own help. Run it from the repository's root: python -m scripts.verbs_page"""

import inspect
import re
from pathlib import Path

from seqtool.cli.help import example_text, option_row
from seqtool.cli.options import CommandOptions
from seqtool.verbs import VERBS, verb_class
from seqtool.verbs.base import ResultVerb

PAGE = Path(__file__).parent.parent / "docs" / "verbs.md"
OPENING = """# Verbs and options

`python -m scripts.verbs_page` makes this page from `seqtool VERB --help`, which has more examples.
[The command line](command.md) explains columns and values. [Run options](#run-options) apply to the whole command.
"""
# The index follows the order of --help. Each heading begins at the verb given here.
GROUPS = {
    "pad": "Move and pick cells",
    "set": "Compute and combine",
    "window": "Cut and join rows",
    "shuffle": "Whole datasets",
    "tokenize": "Text",
    "head": "Other",
}
# Where the help sums up a page of the manual, link to that page instead.
DETAILS = {"set": "[Expressions](expressions.md) describes the language."}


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
    if name in DETAILS:
        paragraphs[1:] = [DETAILS[name]]
    if own := [option for option in verb.options() if option not in shared]:
        paragraphs.append(option_table(own))
    if common := [f"`{option.flag}`" for option in verb.options() if option in shared]:
        paragraphs.append(f"It also takes {', '.join(common)}.")
    return "\n\n".join([f"## {name}", *paragraphs, f"```text\n{example_text(verb.examples[0])}\n```"])


def index():
    lines = []
    for name in VERBS:
        link = f"[{name}](#{name})"
        if name in GROUPS:
            lines.append(f"- **{GROUPS[name]}:** {link}")
        else:
            lines[-1] += f", {link}"
    return "\n".join(lines)


def page():
    shared = ["## Options that verbs share", option_table(ResultVerb.options())]
    whole_run = ["## Run options", option_table(CommandOptions.options())]
    return "\n\n".join([OPENING.strip(), index(), *map(verb_section, VERBS), *shared, *whole_run]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
