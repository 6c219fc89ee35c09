"""The stated limit on memory, at full size."""

import json
import subprocess
import sys

import pytest
from support.store_tools import execute
from support.stored_samples import KERNEL, make_record

from tuner.store.database import Database
from tuner.store.merging import merging

PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "tuner", *sys.argv[1:]], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""
HUNDRED_TRIALS_EACH = """
    WITH RECURSIVE counter(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM counter WHERE i < 100)
    INSERT INTO trials (problem_id, driver, plan_hash, params, status, time_ms, message)
    SELECT id, '1.0', printf('%032d', i), '{"MARK":1}', 'ok', i, '' FROM problems CROSS JOIN counter
"""


def peak_megabytes(*words):
    return int(subprocess.check_output([sys.executable, "-c", PEAK, *map(str, words)]))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss has Linux's unit")
def test_a_million_trials_and_ten_thousand_records_fit_in_500_mb(tmp_path, db_path):
    records = [make_record(n=n) for n in range(1, 10_001)]
    with Database(db_path) as database, merging(database, lambda record: True) as merger:
        merger.add_records(records, {"mirror": KERNEL.fields})
    execute(db_path, HUNDRED_TRIALS_EACH)
    export, merged = tmp_path / "all.json", tmp_path / "merged.db"
    assert peak_megabytes("export", "-o", export) < 500
    assert len(json.loads(export.read_text())["records"]) == 10_000
    assert peak_megabytes("import", export, "--db", merged) < 500
    assert peak_megabytes("merge", db_path, "--db", merged) < 500
    assert execute(merged, "SELECT count(*) FROM trials") == [(1_000_000,)]
