"""Draws the first contest of each result file as bars: python -m benchmarks.files.chart A.json B.json > chart.svg"""

import json
import sys
from html import escape
from pathlib import Path

from benchmarks.files.contest import DEVICES
from benchmarks.files.inputs import VARIANTS
from benchmarks.files.jobs import JOBS
from benchmarks.files.report import tool_name

WIDTH, LABELS, LONGEST_BAR, LINE = 760, 170, 420, 22
# A middle grey reads on light and on dark pages.
GREY, BLUE = "#7d8590", "#2f81f7"


def best_runs(contest):
    """Each tool's fastest run, of all its recipes."""
    entries = [
        it for it in contest["entries"] if it["runs"] and not it["failure"] and it["tool"] not in ("floor", "auto")
    ]
    runs = sorted(((it["tool"], run) for it in entries for run in it["runs"]), key=lambda pair: pair[1]["wall_seconds"])
    best = {}
    for tool, run in runs:
        best.setdefault(tool, run)
    return best


def shapes(results, top):
    contest, machine = results["contests"][0], results["machine"]
    runs = best_runs(contest)
    card = f" and an {machine['gpu'].partition(',')[0]}" if "cuda" in runs else ""
    job = JOBS[contest["job"]].about.format(width=VARIANTS[contest["input"]].width)
    title = f"{job}: {contest['values'] / 1e6:,.0f} M tokens, {machine['cores']} cores{card}"
    yield f'<text y="{top}" font-weight="bold">{escape(title)}</text>'
    slowest = max(run["wall_seconds"] for run in runs.values())
    for line, (tool, run) in enumerate(runs.items(), 1):
        y, length = top + line * LINE, LONGEST_BAR * run["wall_seconds"] / slowest
        name, colour = tool_name(tool), BLUE if tool in DEVICES else GREY
        figures = f"{run['wall_seconds']:.1f} s ({run['cpu_seconds']:.0f} CPU s)"
        yield (
            f'<text y="{y}">{name}</text><rect x="{LABELS}" y="{y - 13}" width="{length:.0f}" height="16" '
            f'fill="{colour}"/><text x="{LABELS + length + 8:.0f}" y="{y}">{figures}</text>'
        )


def main():
    lines, top = [], LINE
    for path in sys.argv[1:]:
        lines += (drawn := list(shapes(json.loads(Path(path).read_text()), top)))
        top += (len(drawn) + 1) * LINE
    style = f'font-family="sans-serif" font-size="14" fill="{GREY}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top - LINE}" {style}>'
    print(opening, *lines, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
