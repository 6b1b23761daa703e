"""Draws docs/chart.svg and the first table of docs/performance.md from results/: python -m benchmarks.jobs.publish"""

import json
import re
import shutil
from html import escape
from pathlib import Path

from benchmarks.files import report
from benchmarks.files.command import has_fault
from benchmarks.files.contest import DEVICES
from benchmarks.jobs.jobs import JOBS

MACHINES = {"gpu": "GPU", "small": "Small"}
RESULTS, DOCS = Path(__file__).parent / "results", Path(__file__).parents[2] / "docs"
HEADER = ["Job", "Machine", "Input", "seqtool", "Best peer", "Times as fast"]
TABLE = re.compile(rf"^\| {re.escape(' | '.join(HEADER))} \|\n(?:\|.*\n)+", re.MULTILINE)

COLUMN, LABELS, LONGEST_BAR, LINE = 440, 76, 210, 21
# A middle grey reads on light and on dark pages.
GREY, BLUE = "#7d8590", "#2f81f7"


def kept_results():
    paths = {name: RESULTS / f"{machine}.json" for machine, name in MACHINES.items()}
    results = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
    for name, found in results.items():
        for contest in found["contests"]:
            agreeing = {entry["tool"] for entry in contest["entries"] if entry["answer"] in ("reference", "same")}
            if "auto" not in agreeing or agreeing <= set(DEVICES) or has_fault([contest]):
                raise SystemExit(f"{name}, {contest['job']}: seqtool's default device and a peer must give one answer")
    return results


def rivals(contest):
    """Return seqtool's fastest run with its default device, and the best peer's name and fastest run."""
    runs = [(entry["tool"], run) for entry in contest["entries"] for run in entry["runs"]]
    runs.sort(key=lambda pair: pair[1]["wall_seconds"])
    own = next(run for tool, run in runs if tool == "auto")
    return own, *next((report.tool_name(tool), run) for tool, run in runs if tool not in DEVICES)


def lead(own, other):
    ratio = other["wall_seconds"] / own["wall_seconds"]
    return f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.1f}" if ratio >= 1 else f"{ratio:.2f}"


def table(results):
    def cost(run):
        return f"{run['wall_seconds']:.1f}"

    rows = []
    for job in JOBS:
        for machine, found in results.items():
            for contest in (contest for contest in found["contests"] if contest["job"] == job):
                own, peer, other = rivals(contest)
                costs = cost(own), f"{cost(other)}, {peer}", lead(own, other)
                rows.append([JOBS[job].about, machine, contest["amount"], *costs])
    return report.table(HEADER, rows)


def text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def column(left, results):
    """Draw one machine's bars. Each job has its own scale."""
    machine = results["machine"]
    card = " ".join(machine["gpu"].partition(",")[0].split()[:2]) if machine["gpu"] else "no GPU"
    yield text(left, LINE, f"{machine['cores']} cores, {card}", ' font-weight="bold" font-size="16"')
    for place, contest in enumerate(results["contests"]):
        top, (own, peer, other) = LINE * (2.5 + 3.5 * place), rivals(contest)
        yield text(left, top, f"{JOBS[contest['job']].about}: {contest['amount']}")
        slowest = max(own["wall_seconds"], other["wall_seconds"])
        bars = [("seqtool", own, BLUE, f", {lead(own, other)} times as fast"), (peer, other, GREY, "")]
        for line, (name, run, colour, remark) in enumerate(bars, 1):
            y, length = top + line * LINE, LONGEST_BAR * run["wall_seconds"] / slowest
            yield text(left, y, name, f' fill="{colour}"')
            yield f'<rect x="{left + LABELS}" y="{y - 13:.0f}" width="{length:.0f}" height="16" fill="{colour}"/>'
            yield text(left + LABELS + length + 8, y, f"{run['wall_seconds']:.1f} s{remark}", f' fill="{colour}"')


def chart(results):
    size = f'width="{COLUMN * len(results)}" height="{LINE * (2 + 3.5 * len(JOBS)):.0f}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{GREY}">'
    shapes = [shape for place, found in enumerate(results.values()) for shape in column(place * COLUMN, found)]
    return "\n".join([opening, *shapes, "</svg>", ""])


def pages():
    """Return what each file of the docs should hold."""
    results, page = kept_results(), DOCS / "performance.md"
    return {DOCS / "chart.svg": chart(results), page: TABLE.sub(table(results), page.read_text("utf-8"))}


def redraw():
    for path, content in pages().items():
        path.write_text(content, "utf-8")


def keep(path, machine):
    RESULTS.mkdir(exist_ok=True)
    shutil.copy(path, RESULTS / f"{machine}.json")
    redraw()


if __name__ == "__main__":
    redraw()
