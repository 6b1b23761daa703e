"""An input's facts, laid out for a terminal."""

from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from seqtool.cli.terminal import counted, one_line, percent_text, size_text

LONGEST_BAR = 50
LONGEST_TYPE = 40
# Of a decoded row's runs of masked or learned tokens.
MOST_PARTS = 8


def info_text(facts: dict[str, Any], width: int, has_blocks: bool) -> str:
    size = "" if facts["bytes"] is None else f", {size_text(facts['bytes'])}"
    skipped = f", {counted(facts['bad_rows'], 'bad row')} skipped" if facts.get("bad_rows") else ""
    columns = facts["columns"]
    header = ["column", "type", "values", "nulls"]
    rows = [
        [one_line(name), _type(column["type"]), _values(column), _nulls(column)] for name, column in columns.items()
    ]
    lines = [f"{one_line(facts['input'])}: {counted(facts['rows'], 'row')}{skipped}{size}", ""]
    lines += _table([header, *rows], "<<<<")
    for name, column in columns.items():
        group = next((group for group in facts["aligned"] if name in group), [name])
        if name == group[0] and column.get("lengths"):
            title = ", ".join(map(one_line, group))
            if len(group) > 1:
                title += " (aligned), each"
            lines += ["", f"{title}: {counted(column['cells'], 'cell')}"]
            lines += [f"  {line}".rstrip() for line in _lengths(column, width - 2, has_blocks)]
    if "tokens" in facts:
        lines += _tokens(facts["tokens"], width)
    return "\n".join(lines)


def _tokens(tokens: dict[str, Any], width: int) -> list[str]:
    total = tokens["count"]
    figures = [f"{tokens['distinct']:,} of the vocabulary's {tokens['vocabulary']:,} tokens"]
    if tokens["unknown"]:
        figures.append(f"{counted(tokens['unknown'], 'id')} outside it")
    if tokens["masked"]:
        figures.append(f"the labels mask {percent_text(tokens['masked'], total)}")
    rows = [
        [str(token["id"]), f"{token['count']:,}", percent_text(token["count"], total), _quoted(token["text"], 40)]
        for token in tokens["commonest"]
    ]
    lines = ["", f"{one_line(tokens['column'])}: {'; '.join(figures)}", ""]
    lines += [f"  {line}" for line in _table([["id", "count", "share", "token"], *rows], ">>><")]
    for number, row in enumerate(tokens["rows"]):
        lines += ["", f"  row {number}: {counted(row['length'], 'token')}"]
        for part in row["parts"][:MOST_PARTS]:
            kind = {None: "", True: "masked   ", False: "learned  "}[part["masked"]]
            lines.append(f"    {kind}{_quoted(part['text'], width - 4 - len(kind))}")
        lines += ["    ..."] if len(row["parts"]) > MOST_PARTS else []
    return lines


def _quoted(text: str, width: int) -> str:
    """Return the text in quotes, without its middle if it is too long."""
    quoted, half = repr(text), max(8, (width - 5) // 2)
    return quoted if len(quoted) <= 2 * half + 5 else f"{quoted[:half]} ... {quoted[-half:]}"


def _type(text: str) -> str:
    return one_line(text if len(text) <= LONGEST_TYPE else text[: LONGEST_TYPE - 3] + "...")


def _values(column: dict[str, Any]) -> str:
    ends = [f"{end:.6g}" if isinstance(end, float) else str(end) for end in (column.get("min"), column.get("max"))]
    parts = [" to ".join(dict.fromkeys(ends))] if column.get("min") is not None else []
    return ", ".join([*parts, f"{column['nans']:,} NaN"] if column.get("nans") else parts)


def _nulls(column: dict[str, Any]) -> str:
    counts = {noun: column.get(f"null_{noun}s") for noun in ("row", "cell")}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count) or "none"


def _lengths(column: dict[str, Any], width: int, has_blocks: bool) -> list[str]:
    lengths = column["lengths"]
    if lengths["min"] == lengths["max"]:
        lines = [f"every row has {counted(lengths['max'], 'cell')}"]
        return (
            lines
            if [trial["to"] for trial in column["padding"]] in ([], [lengths["max"]])
            else lines + _padding(column)
        )
    figures = [f"{key} {lengths[key]:,}" for key in ("min", "p25", "p50", "p75", "p90", "p99", "max")]
    figures.append(f"mean {lengths['mean']:,.1f}")
    if column["empty_rows"]:
        figures.append(counted(column["empty_rows"], "empty row"))
    return [*_wrapped(figures, width), *_histogram(column, width, has_blocks), *_padding(column)]


def _wrapped(figures: Sequence[str], width: int) -> list[str]:
    lines = [figures[0]]
    for figure in figures[1:]:
        joined = f"{lines[-1]}  {figure}"
        lines[-1:] = [joined] if len(joined) <= width else [lines[-1], figure]
    return lines


def _histogram(column: dict[str, Any], width: int, has_blocks: bool) -> list[str]:
    bins = column["histogram"]
    total, most = sum(bucket["rows"] for bucket in bins), max(bucket["rows"] for bucket in bins)
    rows = [
        [
            f"{bucket['min']:,}-{bucket['max']:,}" if bucket["max"] > bucket["min"] else f"{bucket['min']:,}",
            f"{bucket['rows']:,}",
            percent_text(bucket["rows"], total),
        ]
        for bucket in bins
    ]
    header, *lines = _table([["length", "rows", "share"], *rows], ">>>")
    room = max(4, min(LONGEST_BAR, width - len(header) - 2))
    bars = [_bar(bucket["rows"] / most * room, has_blocks) for bucket in bins]
    return ["", header, *(f"{line} {bar}" for line, bar in zip(lines, bars, strict=True))]


def _bar(length: float, has_blocks: bool) -> str:
    """Return a bar of so many characters. Any length above 0 shows."""
    if not has_blocks:
        return "#" * max(round(length), length > 0)
    whole, eighths = divmod(max(round(8 * length), length > 0), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths]


def _padding(column: dict[str, Any]) -> list[str]:
    rows = [
        [
            f"{trial['to']:,}",
            percent_text(trial["cells_padded"], trial["cells_out"]),
            percent_text(trial["rows_cut"], trial["cells_out"] // trial["to"]),
            percent_text(trial["cells_dropped"], column["cells"]),
        ]
        for trial in column["padding"]
    ]
    return ["", *_table([["pad --to", "padding", "rows cut", "cells lost"], *rows], ">>>>")]


def _table(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def aligned(text: str, width: int, side: str) -> str:
        room = " " * (width - cell_len(text))
        return text + room if side == "<" else room + text

    return ["  ".join(map(aligned, row, widths, sides)).rstrip() for row in rows]
