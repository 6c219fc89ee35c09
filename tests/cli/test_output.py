import sys

import pytest

from tuner.cli.output import print_table

HEADERS = ("#", "shape", "ms", "95% interval", "vs default", "rate", "error", "trials")
FIGURES = ("0.7781", "0.7688-0.7952", "1.03x", "297 GFLOPS", "4.2e-07", "113 ok")


@pytest.mark.parametrize("columns", [80, 100, 160])
def test_a_terminal_folds_the_shape_and_no_figure(capsys, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(HEADERS, [(1, "n=1,c=64,h=56,w=56,k=64,r=3,s=3,pad=1", *FIGURES)])
    lines = capsys.readouterr().out.partition("─\n")[2].splitlines()
    assert [figure for figure in FIGURES if figure not in lines[0]] == []
    assert (
        "".join([lines[0].split()[1], *map(str.strip, lines[1:])])
        == "n=1,c=64,h=56,w=56,k=64,r=3,s=3,pad=1"
    )
    assert max(map(len, lines)) <= columns
