"""What a feature adds to the commands from its own package, in a module named `plugin`.

That module sets the table below, and imports little until its function is called.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from tuner.locations import PACKAGE

_PLUGINS = [
    import_module(f"tuner.{file.parent.name}.plugin") for file in PACKAGE.glob("*/plugin.py")
]


def _gathered(table: str) -> dict[str, Any]:
    return {name: each for plugin in _PLUGINS for name, each in getattr(plugin, table).items()}


TUNERS: dict[str, Callable[..., Any]] = _gathered("TUNERS")
"""By a library's name: what carries out a request to tune all of it."""
