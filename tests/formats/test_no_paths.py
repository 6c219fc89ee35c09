"""What is written for other people holds no path of this machine, and still fits its definition."""

from dataclasses import replace
from pathlib import Path

import pytest
from support.store_tools import add_trials, answer, command
from support.stored_samples import DEVICE, make_record

import tuner
from tuner.definition.paths import located_like, shareable, without_paths
from tuner.definition.registry import find_kernel
from tuner.store.database import Database
from tuner.store.records import Trial

DEFINITION = """
from pathlib import Path
import numpy as np
from tuner.definition import from_source

folder = Path(__file__).parent / {folder!r}
source = f'''{head}
kernel void f(global float *x) {{{{ x[get_global_id(0)] *= TWO; }}}}'''
KERNEL = from_source(
    source, "f", params={{"G": [4]}}, args=[np.ones(8, "f")], grid=lambda p: (8, 4),
    options={options},
)
"""
BY_MACRO = '#define HEADER "two.h"\n#include HEADER'
CASES = {
    "apart": ("include", '#include "two.h"', "['-I', str(folder)]"),
    "joined": ("include", "#include <two.h>", "f'-I{folder}'"),
    "quoted": ("my include", '#include "two.h"', "[f'-I \"{folder}\"']"),
    "by macro": ("include", BY_MACRO, "[f'-I {folder}']"),
    "by macro, with a space": ("my include", BY_MACRO, "['-I', str(folder)]"),
    "path as a macro": ("include", "#include H", "[f'-DH=<{folder}/two.h>']"),
    "bare macro": ("include", "#define TWO 2\n#define FOLDER {folder}", "()"),
    "full name": ("include", '#include "{folder}/two.h"', "()"),
    "line": ("include", '#define TWO 2\n#line 7 "{folder}/f.cl"', "()"),
    "preprocessed": ("include", '#define TWO 2\n# 7 "{folder}/f.cl" 2', "()"),
}


def tuned_project(root, db_path, folder, head, options):
    """Its record is as any release stores it: with the plan that the definition gives."""
    (root / folder).mkdir(parents=True)
    (root / folder / "two.h").write_text("#define TWO 2\n")
    (root / "f.py").write_text(DEFINITION.format(folder=folder, head=head, options=options))
    kernel, record = find_kernel(str(root / "f.py")), make_record()
    plan = kernel.plan({"G": 4}, kernel.shape({}), DEVICE)
    key = replace(record.key, kernel="f", shape={})
    record = replace(record, key=key, params={"G": 4}, plan=plan, plan_hash=plan.hash)
    with Database(db_path) as database:
        database.trial_store(key, (), str(root / "f.py")).save(record, None)
    return kernel, record


@pytest.mark.parametrize("case", CASES)
def test_no_export_holds_a_path_and_no_record_turns_stale(tmp_path, db_path, monkeypatch, case):
    root = tmp_path / "alice" / "secret"
    kernel, _ = tuned_project(root, db_path, *CASES[case])
    monkeypatch.chdir(root)
    for words in ("export -o a.json", "export --plans -o a.hpp", "baseline -o b.json"):
        command(*words.split())
        text = Path(words.split()[-1]).read_text()
        assert "alice" not in text and "secret" not in text, words
    assert answer("import", "a.json")["records_kept"] == 1
    answer("import", "a.json", "--db", "other.db")
    assert command("export", "--db", "other.db")[0] == Path("a.json").read_text()
    for db in (db_path, "other.db"):
        assert tuner.lookup(kernel, {}, device=DEVICE, db=db).match == "exact"


@pytest.mark.parametrize("case", ["apart", "by macro"])
def test_an_edited_header_makes_an_imported_record_stale(tmp_path, db_path, case):
    root = tmp_path / "project"
    tuned_project(root, db_path, *CASES[case])
    command("export", "-o", tmp_path / "a.json")
    command("import", tmp_path / "a.json", "--db", tmp_path / "b.db")
    (root / "include/two.h").write_text("#define TWO 3\n")
    choice = tuner.lookup(str(root / "f.py"), {}, device=DEVICE, db=tmp_path / "b.db")
    assert choice.match == "stale"


def test_an_exported_plan_borrows_the_folders_that_it_needs(tmp_path, db_path):
    _, record = tuned_project(tmp_path / "project", db_path, *CASES["by macro"])
    [step] = record.plan.steps
    edited = replace(record.plan, steps=[replace(step, source=step.source + ";")])
    [found] = located_like(shareable(record.plan), edited).steps
    assert found.source == step.source and found.options[0] == step.options[0]


def test_a_report_holds_no_path(db_path, tmp_path):
    log = "/home/alice/my project/two.h:3:9: error: no TWO\nOptions: -I/home/alice/include"
    add_trials(db_path, make_record().key, Trial({}, "a", "1.0", "build_error", message=log))
    command("report", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "two.h:3:9: error: no TWO" in page and "alice" not in page


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/a/b/c.py, line 3: see /d/e and /f/g.h", "c.py, line 3: see e and g.h"),
        (r'File "C:\Users\Al Ice\k.cl"', 'File "k.cl"'),
        ("-include/a/b.h -DH='/a/b.h'", "-includeb.h -DH='b.h'"),
        ("x = a/b/c + (a)/b/c / 2; // a/b/c /* d */", None),
        ("https://example.org/a/b and ../a/b.h", None),
    ],
)
def test_only_absolute_paths_are_cut(text, expected):
    assert without_paths(text) == (expected or text)
