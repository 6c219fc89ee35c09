"""Fills the template of a C++ header that carries its own copy of the library's types."""

import re
from collections.abc import Iterable
from pathlib import Path

import jinja2

from tuner.locations import bundled


def inlined_library(names: Iterable[str]) -> str:
    """Each keeps its include guard, so an export and the library can come in either order."""
    folder = bundled("cpp") / "include" / "tuned"
    text = "\n".join((folder / f"{name}.hpp").read_text("utf-8") for name in names)
    return re.sub(r'^#include ".*\n+', "", text, flags=re.MULTILINE)


def render_header(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    text = Path(__file__).with_name(template).read_text("utf-8")
    return environment.from_string(text).render(values)
