"""Convergence curves as a small SVG."""

from collections.abc import Mapping
from html import escape

_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 620, 30, 300
_LEAST, _MOST_TRIALS = 0.5, 200
_COLOURS = ("#000000", "#e69f00", "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#888888")


def chart(lines: Mapping[str, Mapping[int, float]]) -> str:
    """The first line is ours, and is drawn heavier."""
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 345" width="640" role="img" '
        'font-family="sans-serif" font-size="12">',
        "<title>Fraction of the optimum by trial, for each searcher</title>",
        '<rect width="640" height="345" fill="#fff"/>',
        _text(_LEFT, 18, "Fraction of the optimum, mean over spaces", "start"),
        _text((_LEFT + _RIGHT) / 2, 337, "Trials", "middle"),
    ]
    for tenths in range(round(_LEAST * 10), 11):
        y = _y(tenths / 10)
        parts.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 8, y + 4, f"{tenths / 10:.1f}", "end"))
    parts += [_text(_x(n), _BOTTOM + 18, str(n), "middle") for n in range(0, _MOST_TRIALS + 1, 25)]
    parts.append('<rect x="405" y="160" width="215" height="134" fill="#fff"/>')
    for index, ((label, line), colour) in enumerate(zip(lines.items(), _COLOURS, strict=False)):
        pen = f'fill="none" stroke="{colour}" stroke-width="{1.5 if index else 3}"'
        points = " ".join(f"{_x(n)},{_y(value)}" for n, value in line.items() if value >= _LEAST)
        y = 173 + 18 * index
        parts.append(f'<polyline points="{points}" {pen}/><path d="M415 {y}h24" {pen}/>')
        parts.append(_text(446, y + 4, label, "start"))
    return "\n".join([*parts, "</svg>\n"])


def _x(trials: int) -> int:
    return round(_LEFT + (_RIGHT - _LEFT) * trials / _MOST_TRIALS)


def _y(fraction: float) -> float:
    return round(_BOTTOM - (_BOTTOM - _TOP) * (fraction - _LEAST) / (1 - _LEAST), 1)


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'
