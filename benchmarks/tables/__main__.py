"""python -m benchmarks.tables: brings the pages' figures up to date with results/*.json."""

from benchmarks.tables import PAGES, refreshed

for path in PAGES:
    path.write_text(refreshed(path.read_text()))
