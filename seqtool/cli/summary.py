"""The few lines that close a run on a terminal."""

from seqtool.cli.terminal import counted, percent_text, size_text
from seqtool.engine.report import Report


def summary(report: Report, output: str | None) -> str:
    rows = counted(report.rows_out, "row")
    if report.rows_in != report.rows_out:
        rows += f" from {report.rows_in:,}"
    place = "standard output" if output == "-" else output
    written = "" if output is None else f", {size_text(report.bytes_out)} to {place},"
    lines = [f"{rows}{written} in {report.seconds:.2f} s on {report.device_description}"]
    for number, step in enumerate(report.steps, 1):
        for name, cells in step.columns.items():
            facts = []
            if cells.dropped:
                facts.append(
                    f"dropped {counted(cells.dropped, 'cell')} ({percent_text(cells.dropped, cells.cells_in)})"
                )
            if cells.padding:
                facts.append(f"{percent_text(cells.padding, cells.cells_out)} of the result is padding")
            if facts:
                lines.append(f"  step {number} ({step.verb}), {name!r}: {'; '.join(facts)}")
    return "\n".join(lines)
