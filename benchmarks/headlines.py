"""The README's figures, worded from results/."""

import json
import statistics
from typing import Any

from benchmarks.output import ROOT, result_path

_RESULTS = ROOT / "results"
_MOVERS = ("transpose_pad", "im2col", "col2im", "binary", "prelu")
_TRIALS = "50"


def first_run() -> str:
    """What the README's first command printed."""
    return (_RESULTS / "first-run-amd-epyc.txt").read_text()


def headlines() -> list[tuple[str, str]]:
    layers, products, model = map(_on_h100, ("convgemm", "gemm", "model-resnet50"))
    portable, tf32, fp16 = (
        _gain(_on_h100(f"convgemm-{mode}"), "cudnn") for mode in ("portable", "tf32", "fp16")
    )
    copy = min(_on_h100(name)["geometric_mean"]["copy"]["least_speedup"] for name in _MOVERS)
    # The last row of these holds the means, in bold.
    convolution, product = (
        [cell.strip("*") for cell in _on_h100(f"clblast-{family}")["table"][-1]]
        for family in ("xconvgemm", "xgemm")
    )
    return [
        (
            f"Ten convolution layers, tuned in {layers['tuning_seconds']:.0f} s",
            f"{_gain(layers, 'cudnn')} cuDNN and {_gain(layers, 'clblast')} CLBlast",
        ),
        (
            "The same in portable OpenCL C; in tf32; in fp16",
            f"{portable}, {tf32} and {fp16} cuDNN at the same precision",
        ),
        (
            f"ResNet-50 at batch {model['batch']}, tuned in {model['tuning_seconds']:.0f} s",
            f"{model['speedup']:.2f}x cuDNN, over the sum of its convolutions",
        ),
        (
            "Five matrix products",
            f"{_gain(products, 'cublas')} cuBLAS and {_gain(products, 'clblast')} CLBlast",
        ),
        (
            "CLBlast itself, tuned",
            f"convolutions {convolution[-2]}x stock and {convolution[-1]}x its own tuner's "
            f"setting; products {product[-1]}x stock",
        ),
        (
            "Transposes, im2col, col2im, element-wise operators",
            f"{copy:.2f}x the device's copy bandwidth, on the worst shape",
        ),
        _search(),
        _gate(),
    ]


def _search() -> tuple[str, str]:
    medians = json.loads((_RESULTS / "search.json").read_text())["medians"]
    means = {name: statistics.mean(each[_TRIALS].values()) for name, each in medians.items()}
    ours = means.pop("model")
    return (
        "Search, on nine public spaces",
        f"{ours:.2f} of the optimum in {_TRIALS} trials; the best other tuner finds "
        f"{max(means.values()):.2f}",
    )


def _gate() -> tuple[str, str]:
    header, *rows = _on_h100("gate")["table"]
    verdicts = [dict(zip(header, row, strict=True)) for row in rows]
    [planted] = [each for each in verdicts if "planted" in each["Record"]]
    runs = sum(count for count in planted.values() if isinstance(count, int))
    alarms = sum(each["slower"] + each["wrong"] for each in verdicts if each is not planted)
    return (
        f"A slowdown of {planted['Record'].partition(', ')[2]} for the CI gate",
        f"caught in {planted['slower']} runs of {runs}, with {alarms or 'no'} false alarms",
    )


def _on_h100(subject: str) -> Any:
    return json.loads((ROOT / result_path(subject, "NVIDIA H100 80GB HBM3")).read_text())


def _gain(report: dict[str, Any], peer: str) -> str:
    return f"{report['geometric_mean'][peer]['speedup']:.2f}x"
