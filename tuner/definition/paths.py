"""Takes this machine's paths out of what other people will read: plans and messages."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import PureWindowsPath

from tuner.definition.plan import Plan, Step
from tuner.source.includes import include_folders
from tuner.source.macros import code_of

# A root and its folders, up to the last name. Only the first folder is taken to have no spaces.
_FOLDERS = re.compile(
    r"""(?: (?<![\w./\\)\]*]) | (?<=-I) | (?<=-include) | (?<=-isystem) )
        (?: / | [A-Za-z]:[\\/]+ ) [\w.@~+-]+ [\\/]+
        (?: [^\\/\n:"'<>]* [^\\/\s:"'<>=] [\\/]+ )*""",
    re.VERBOSE,
)
_NAMES_A_FILE = re.compile(
    r'^[ \t]*#[ \t]*(?:line\b|\d|include\b|define[ \t]+\w+[ \t]+["</]).*', re.M
)


def without_paths(text: str) -> str:
    """Each absolute path is cut down to its last name."""
    return _FOLDERS.sub("", text)


def shareable(plan: Plan) -> Plan:
    """With no absolute path. It is the very same object if it had none."""
    steps = [_shareable_step(step) for step in plan.steps]
    if all(new.program == old.program for new, old in zip(steps, plan.steps, strict=True)):
        return plan
    return plan.with_steps(steps)


def differs_only_in_paths(stored: Plan, today: Plan) -> bool:
    """As after an export, or in another checkout. Headers count by their contents."""
    has_paths = shareable(today) is not today
    return has_paths and _without_folders(stored).hash == _without_folders(today).hash


def located_like(stored: Plan, today: Plan) -> Plan:
    """An exported plan that finds the headers which macros name, wherever `today` finds them."""
    if shareable(today) is today:
        return stored
    if differs_only_in_paths(stored, today):
        return today
    folders = dict.fromkeys(
        tuple(step.options[at] for at in span)
        for step in today.steps
        for span in include_folders(step.options)
    )
    options = [option for folder in folders for option in folder]
    steps = [
        replace(step, options=(*options, *step.options)) if _has_includes(step.source) else step
        for step in stored.steps
    ]
    return stored.with_steps(steps)


def _shareable_step(step: Step) -> Step:
    source = _shareable_source(step.source)
    if not re.search(r"[/\\]", "".join(step.options)):
        return step if source == step.source else replace(step, source=source)
    options: list[str | None] = [without_paths(option) for option in step.options]
    for span, folder in include_folders(step.options).items():
        if (path := PureWindowsPath(folder)).root:  # it reads the paths of either system
            options[span.start : span.stop] = [None] * len(span)
            if _has_includes(source):  # the others are copied into the source
                name = path.name or "."
                options[span.start] = f'-I "{name}"' if " " in name else f"-I{name}"
    return replace(step, source=source, options=tuple(each for each in options if each is not None))


@lru_cache(maxsize=256)
def _shareable_source(source: str) -> str:
    return _NAMES_A_FILE.sub(lambda directive: without_paths(directive[0]), source)


def _has_includes(source: str) -> bool:
    return bool(re.search(r"#\s*include", code_of(source)))


def _without_folders(plan: Plan) -> Plan:
    steps = []
    for step in shareable(plan).steps:
        folders = {at for span in include_folders(step.options) for at in span}
        options = tuple(each for at, each in enumerate(step.options) if at not in folders)
        steps.append(replace(step, options=options))
    return plan.with_steps(steps)
