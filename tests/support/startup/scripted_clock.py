"""The time that a plan takes in the tests, whatever else the machine is doing.

A source with the line `#define WORK <expression>` takes 0.5 ms, and 1 ms more for each 1,000 units
of work. The expression may use -D options and the kernel's constant arguments. Any other source
takes between 1 and 2 ms, by a checksum of its options and work-group size.
"""

import re
import zlib


def milliseconds(plan, sources):
    """`plan` and `sources` are as a worker receives them."""
    steps = (step for step in plan["steps"] if not step.get("once"))
    return sum(_step_ms(step, sources[step["source"]]) for step in steps)


def _step_ms(step, source):
    if work := re.search(r"^#define WORK (.*)", source, re.MULTILINE):
        return 0.5 + _evaluate(work[1], _names(step, source)) / 1000
    setting = repr((step["options"], step["local_size"]))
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
