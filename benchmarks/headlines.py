"""The README's figures, worded from results/."""

import json
import statistics
from typing import Any

from benchmarks.output import ROOT, result_path

_RESULTS = ROOT / "results"
_MOVERS = ("transpose_pad", "im2col", "col2im", "binary", "prelu")
_TRIALS = "50"
LONG_US = 20
"""Below this, the cost of an OpenCL launch decides a comparison with a CUDA graph."""


def first_run() -> str:
    """What the README's first command printed."""
    return (_RESULTS / "first-run-amd-epyc.txt").read_text()


def long_ratios(report: dict[str, Any], peer: str) -> list[float]:
    times = ([s["timings"][n]["time_ms"] for n in ("tuner", peer)] for s in report["shapes"])
    return [theirs / ours for ours, theirs in times if 1e3 * theirs > LONG_US]


def headlines() -> list[tuple[str, str]]:
    layers, products, model = map(_on_h100, ("convgemm", "gemm", "model-resnet50"))
    portable, bf16x3, tf32, fp16 = (
        _gain(_on_h100(f"convgemm-{mode}"), "cudnn")
        for mode in ("portable", "bf16x3", "tf32", "fp16")
    )
    # The median, since cuBLAS is several times slower on the one shape that is not aligned.
    tf32_products, fp16_products = (
        statistics.median(long_ratios(_on_h100(f"gemm-{mode}"), "cublas"))
        for mode in ("tf32", "fp16")
    )
    recorded = statistics.geometric_mean(_on_h100("recording")["gains"])
    copy = min(_on_h100(name)["geometric_mean"]["copy"]["least_speedup"] for name in _MOVERS)
    # The last row of these holds the means, in bold.
    convolution, product = (
        [cell.strip("*") for cell in _on_h100(f"clblast-{family}")["table"][-1]]
        for family in ("xconvgemm", "xgemm")
    )
    return [
        (
            f"ResNet-50 at batch {model['batch']} in fp32 and NCHW, tuned in "
            f"{model['tuning_seconds']:.0f} s",
            f"{model['speedup']:.2f}x cuDNN, over the sum of its convolutions",
        ),
        (
            f"Ten convolution layers in fp32, tuned in {layers['tuning_seconds']:.0f} s",
            f"{_gain(layers, 'cudnn')} cuDNN",
        ),
        ("The same in tf32; in fp16", f"{tf32} and {fp16} cuDNN at the same precision"),
        ("The same in portable OpenCL C; in bf16x3", f"{portable} and {bf16x3} cuDNN's fp32"),
        ("Five matrix products in fp32", f"{_gain(products, 'cublas')} cuBLAS"),
        (
            f"Products of over {LONG_US} µs in tf32; in fp16",
            f"{tf32_products:.2f}x and {fp16_products:.2f}x cuBLAS, at the median",
        ),
        (
            "Decoding with 4-bit weights",
            f"{_gain(_on_h100('gemm_quantized-fp16'), 'cublas')} cuBLAS with fp16 weights",
        ),
        ("An unchanged OpenCV program", f"{recorded:.2f}x its own kernels, with identical output"),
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
    public = medians["random"][_TRIALS]
    means = {n: statistics.mean(each[_TRIALS][s] for s in public) for n, each in medians.items()}
    ours, plain = means.pop("model"), means.pop("plain")
    return (
        "Search, on nine public spaces, with each kernel left out of the choice of settings",
        f"{ours:.3f} of the optimum in {_TRIALS} trials; a plain Gaussian process finds "
        f"{plain:.3f}, and the best other tuner {max(means.values()):.3f}",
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
