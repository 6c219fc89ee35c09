"""The README's figures."""

import statistics

from benchmarks.tables import wide
from benchmarks.tables.markdown import Table, markdown
from benchmarks.tables.recordings import kernel_time, loop_speedups
from benchmarks.tables.results import (
    CPU,
    H100,
    RESULTS,
    mean_and_worst,
    peer_name,
    read,
    speedups,
)

_TRIALS = "50"
_KINDS = (
    "fp32 convolutions in NCHW",
    "fp32 convolutions in portable code",
    "fp16 convolutions in NCHW",
    "Grouped convolutions in fp16",
    "conv_transpose in fp32",
    "fp32 products",
    "fp16 products over 20 µs",
    "4-bit products at m = 16",
)


def first_run() -> str:
    """What the README's first command printed."""
    output = (RESULTS / f"first-run-{CPU}.txt").read_text()
    return f"```\n{output}```"


def headlines() -> str:
    clblast = read("clblast-xconvgemm", H100)
    table: Table = [
        ["Case", "Compared with", "Mean", "Worst"],
        *map(_wide, _KINDS),
        _row(
            "Five unchanged programs with plain loops, at unrecorded sizes",
            "their own kernels",
            mean_and_worst(loop_speedups()),
        ),
        _row(
            "An unchanged OpenCV program's kernels, summed, at an unrecorded size",
            "its own kernels",
            kernel_time(read("recording", H100)["programs"]["OpenCV"]["runs"][0]),
        ),
        _row(
            "CLBlast's convolutions, tuned",
            "its stock setting",
            mean_and_worst(speedups(clblast["shapes"], "stock")),
        ),
    ]
    return f"{markdown(table, text_columns=2)}\n\n{_search()}"


def _wide(kind: str) -> list[str]:
    rows = wide.of_kind(H100, kind)
    ratios = mean_and_worst([wide.ratio(row) for row in rows])
    return _row(kind, peer_name(wide.fastest_peer(rows[0])), ratios)


def _row(case: str, peer: str, ratios: tuple[float, float]) -> list[str]:
    return [case, peer, *(f"{ratio:.2f}x" for ratio in ratios)]


def _search() -> str:
    medians = read("search")["medians"]
    public_spaces = medians["random"][_TRIALS]
    means = {
        strategy: statistics.mean(scores[_TRIALS][space] for space in public_spaces)
        for strategy, scores in medians.items()
    }
    ours = means.pop("model")
    return (
        f"On nine public search spaces, the search reaches {ours:.3f} of the optimum's speed in "
        f"{_TRIALS} trials.\nThe best other strategy that we measured reaches "
        f"{max(means.values()):.3f}."
    )
