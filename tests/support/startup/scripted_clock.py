"""How long things take in the tests, whatever else the machine is doing.

A source with the line `#define WORK <expression>` takes 0.5 ms, and 1 ms more for each 1,000 units
of work. The expression may use -D options and the kernel's constant arguments. Any other source
takes between 1 and 2 ms, by a checksum of its options and work-group size.

Budgets run on a clock that moves by a fixed step for each request to a worker, and for each look.
"""

import os
import re
import sys
import time
import zlib

_BUILD_SECONDS = 0.25
_REQUEST_SECONDS = 0.005
_LOOK_SECONDS = 1e-4
# With so slow a check, a winner gets the fewest repeats that the tuner allows.
_LARGE_CHECK_SECONDS = 0.35
_LARGE_BYTES = 4 << 20
# These wait for other processes or for sensors. Races and checks only spend a budget.
_ON_THE_REAL_CLOCK = re.compile(r"tuner\.(fleet|measure\.(?!race|evaluator))")

_real_monotonic = time.monotonic
# It starts far ahead, so no wait for a real build ends at one of its deadlines.
_now = _real_monotonic() + 1e6


def is_on():
    return "TESTS_SCRIPTED_CLOCK" in os.environ


def monotonic():
    """Takes the place of `time.monotonic`, and differs from it only for the tuner's budgets."""
    global _now
    caller = sys._getframe(1).f_globals.get("__name__") or ""
    if not (caller.startswith("tuner.") and is_on()) or _ON_THE_REAL_CLOCK.match(caller):
        return _real_monotonic()
    _now += _LOOK_SECONDS
    return _now


def charge(op, problem_bytes):
    global _now
    if op == "build":
        _now += _BUILD_SECONDS
    elif op == "check" and problem_bytes > _LARGE_BYTES:
        _now += _LARGE_CHECK_SECONDS
    else:
        _now += _REQUEST_SECONDS


def milliseconds(plan, sources):
    """`plan` and `sources` are as a worker receives them."""
    steps = (step for step in plan["steps"] if not step.get("once"))
    return sum(_step_ms(step, sources[step["source"]]) for step in steps)


def _step_ms(step, source):
    if work := re.search(r"^#define WORK (.*)", source, re.MULTILINE):
        return 0.5 + _evaluate(work[1], _names(step, source)) / 1000
    # The gate's three builds of a plan differ in TUNER_SIDE, and paths differ from run to run.
    options = [each for each in step["options"] if not re.search("TUNER_SIDE|/", each)]
    setting = repr((options, step["local_size"]))
    return 1 + zlib.crc32(setting.encode()) / 2**32


def _names(step, source):
    macros = re.findall(r"-D(\w+)=(\d+)\b", " ".join(step["options"]))
    names = {name: int(value) for name, value in macros}
    if signature := re.search(rf"void {step['entry']}\((.*?)\)", source, re.DOTALL):
        for parameter, argument in zip(signature[1].split(","), step["args"], strict=False):
            if argument["kind"] == "constant":
                names[parameter.split()[-1]] = argument["values"][0]
    return names


def _evaluate(expression, names):
    """Of C's `?:`, it reads only chains such as `a ? 1 : b ? 2 : 3`."""
    if chain := re.fullmatch(r"(.*?)\?(.*?):(.*)", expression):
        condition, then, otherwise = chain.groups()
        return _evaluate(then if _evaluate(condition, names) else otherwise, names)
    return eval(expression.replace("&&", " and ").replace("||", " or ").strip(), {}, names)
