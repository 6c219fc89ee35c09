import json
import re
import statistics

import pytest
from support import manual
from support.manual import PAGES, ROOT

from benchmarks import tables
from tuner.definition.registry import builtin_kernels

each_page = pytest.mark.parametrize("page", PAGES, ids=manual.name_of)


@pytest.mark.parametrize("page", tables.PAGES, ids=manual.name_of)
def test_the_figures_are_those_of_the_results(page):
    text = page.read_text()
    assert tables.refreshed(text) == text
    assert tables.refreshed(text.replace("<!-- end", "| 9.99x |\n<!-- end")) == text
    assert "<!-- end" in text


def test_every_result_has_its_full_table():
    text = "".join(page.read_text() for page in tables.PAGES)
    without = {
        path.name.partition("-")[0]
        for path in (ROOT / "results").glob("*.json")
        if f"<!-- {path.name} -->" not in text
    }
    # The gate's baselines are not benchmarks, and two summaries show all of their files.
    assert without == {"baseline", "minilm", "recording"}


def test_a_summary_gives_the_mean_and_the_worst_shape():
    report = json.loads((ROOT / "results/wide-nvidia-h100-80gb-hbm3.json").read_text())
    kind = "fp16 products with a long k"
    timings = [r["timings"] for r in report["rows"] if (r["kind"], r["half"]) == (kind, "kept")]
    ratios = [each["cublas"]["time_ms"] / each["tuner"]["time_ms"] for each in timings]
    figures = f"{len(ratios)} | {statistics.geometric_mean(ratios):.2f} | {min(ratios):.2f}"
    table = tables.refreshed("<!-- wide H100 -->\n<!-- end -->")
    assert f"| {kind} | cuBLAS | {figures} |" in table


def anchors(page):
    headings = re.findall(r"^#+ (.*)", manual.prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "results/README.md"], ids=manual.name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", manual.prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    contents = PAGES[0].read_text().partition("## Manual")[2]
    listed = re.findall(r"\]\(docs/(.*?)\)", contents)
    docs = ROOT / "docs"
    # The README stands for the site's home page, and the kernels' overview lists their pages.
    pages = {page for page in PAGES[1:] if page.parent.name != "kernels"} - {docs / "index.md"}
    pages.add(docs / "reference/kernels/index.md")
    assert sorted(docs / name for name in listed) == sorted(pages)


def test_ci_runs_the_readmes_test_command():
    [line] = re.findall(r"^.*/pytest$", PAGES[0].read_text(), re.MULTILINE)
    assert f"({line})" in (ROOT / ".ci/run").read_text()


@each_page
def test_commands_parse(page):
    for language, block in manual.blocks(page.read_text()):
        for line in manual.commands(language, block):
            manual.parse(line)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tune gemm --via 'ssh board' --cool 2s", "--cool"),
        ("tune gemm --shape m=8,n=8,q=8", "unknown shape field"),
        ("tune clblast:gem", "no such kernel"),
        ("tune export --format clblast", "no such format"),
        ("dask worker --dashboards", "--dashboards"),
        ("scp 'tune-worker board:", "bash"),
    ],
)
def test_a_wrong_command_does_not_parse(line, cause):
    with pytest.raises(Exception, match=cause):
        manual.parse(line)


@each_page
def test_options_in_the_text_are_those_of_their_command(page):
    for words in map(str.split, re.findall(r"`tune ([a-z][^`]*)`", page.read_text())):
        command = manual.TUNE.commands.get(words[0], manual.TUNE.commands["run"])
        known = {name for parameter in command.params for name in parameter.opts} | {"--help"}
        assert {word for word in words if word.startswith("-")} <= known


def test_every_option_is_in_the_manual():
    written = set(re.findall(r"-[\w-]+", " ".join(page.read_text() for page in PAGES)))
    options = [each.opts for command in manual.TUNE.commands.values() for each in command.params]
    assert [names for names in options if names[0][0] == "-" and not written & set(names)] == []


@pytest.mark.parametrize("kernel", builtin_kernels(), ids=lambda kernel: kernel.name)
def test_every_built_in_algorithm_is_in_the_manual(kernel):
    text = " ".join(page.read_text() for page in PAGES if page.parent.name == "kernels")
    names = {algorithm.name for algorithm in kernel.algorithms if algorithm.name}
    names |= {each.name for algorithm in kernel.algorithms for each in algorithm.parameters}
    assert names - set(re.findall(r"`(\w+)", text)) == set()
