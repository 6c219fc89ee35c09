"""Generates every measured figure of the README, docs/benchmarks.md and results/*.md.

A generated block stands between `<!-- NAME -->` and `<!-- end -->`. NAME is a file in results/,
for that file's full table, or a key of `_BLOCKS`.
"""

import re

from benchmarks.output import ROOT
from benchmarks.tables.details import full_table
from benchmarks.tables.headlines import first_run, headlines
from benchmarks.tables.results import RESULTS
from benchmarks.tables.summaries import SUMMARIES

_FULL_TABLES = sorted(page for page in RESULTS.glob("*.md") if page.stem != "README")
PAGES = (ROOT / "README.md", ROOT / "docs" / "benchmarks.md", *_FULL_TABLES)
_BLOCKS = {"first run": first_run, "headlines": headlines, **SUMMARIES}
_BLOCK = re.compile(r"<!-- ([^\n]+) -->\n.*?<!-- end -->", re.DOTALL)


def refreshed(page: str) -> str:
    return _BLOCK.sub(lambda match: f"<!-- {match[1]} -->\n{_block(match[1])}\n<!-- end -->", page)


def _block(name: str) -> str:
    if name.endswith(".json"):
        return full_table(name.removesuffix(".json"))
    return _BLOCKS[name]()
