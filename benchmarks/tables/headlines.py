"""The README's figures."""

import statistics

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
    stored_speedups,
)

_TRIALS = "50"


def first_run() -> str:
    """What the README's first command printed."""
    output = (RESULTS / f"first-run-{CPU}.txt").read_text()
    return f"```\n{output}```"


def headlines() -> str:
    model = read("model-resnet50", H100)
    clblast = read("clblast-xconvgemm", H100)
    table: Table = [
        ["Case", "Compared with", "Mean", "Worst"],
        _row(
            f"ResNet-50's convolutions in fp32, summed, tuned in {model['tuning_seconds']:.0f} s",
            "cuDNN",
            (model["speedup"], min(speedups(model["layers"], "cudnn"))),
        ),
        _contest("Ten convolution layers in fp32", "convgemm", "cudnn"),
        _contest("The same in portable OpenCL C", "convgemm-portable", "cudnn"),
        _contest("The same in fp16", "convgemm-fp16", "cudnn"),
        _contest("Five matrix products in fp32", "gemm", "cublas"),
        _contest("Thirteen products in fp16", "gemm-fp16", "cublas"),
        _contest("Decoding with 4-bit weights, against fp16 ones", "gemm_quantized-fp16", "cublas"),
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


def _contest(case: str, subject: str, peer: str) -> list[str]:
    return _row(case, peer_name(peer), stored_speedups(read(subject, H100), peer))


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
