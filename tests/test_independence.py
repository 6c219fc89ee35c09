"""Test modules share code only through tests/support."""

import ast
from pathlib import Path

TESTS = Path(__file__).parent
# It runs whole suites again, on the native worker.
REPEATS_SUITES = "remote/test_native_verdicts.py"


def imports_a_test_module(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [getattr(node, "module", None) or "", *(each.name for each in node.names)]
            parts = ".".join(names).split(".")
            if any(part.startswith("test_") or part == "conftest" for part in parts):
                return True
    return False


def test_no_test_module_is_imported_for_its_helpers():
    importers = filter(imports_a_test_module, TESTS.rglob("*.py"))
    assert [file.relative_to(TESTS).as_posix() for file in importers] == [REPEATS_SUITES]
