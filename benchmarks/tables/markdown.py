"""Writes tables and figures in Markdown."""

from collections.abc import Iterable, Sequence

Table = list[Sequence[object]]


def markdown(table: Table, text_columns: int = 1) -> str:
    """The first row is the header. Columns after the text columns are aligned to the right."""
    header, *rows = table
    ruler = ["---" if column < text_columns else "---:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ruler, *rows))


def bold(cells: Iterable[str]) -> list[str]:
    return [f"**{cell}**" for cell in cells]


def ratio_cells(ratios: Iterable[float]) -> list[str]:
    return [f"{ratio:.2f}" for ratio in ratios]
