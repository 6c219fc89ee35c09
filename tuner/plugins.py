"""What a feature adds to the commands from its own package, in a module named `plugin`.

That module sets the four tables below, and imports little until one of their functions is called.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from tuner.locations import PACKAGE


@dataclass(frozen=True)
class Export:
    files: dict[str, str]
    """Each file's text, by its path inside the output folder."""
    records: list[Any]
    """Those that went into the files."""
    notes: list[str]


_PLUGINS = [
    import_module(f"tuner.{file.parent.name}.plugin") for file in PACKAGE.glob("*/plugin.py")
]


def _gathered(table: str) -> dict[str, Any]:
    return {name: each for plugin in _PLUGINS for name, each in getattr(plugin, table).items()}


IMPORTERS: dict[str, tuple[Callable[..., bool], Callable[..., Any]]] = _gathered("IMPORTERS")
"""By the tool's name: whether a JSON document is that tool's, and the searches in it."""
EXPORTERS: dict[str, Callable[..., Export]] = _gathered("EXPORTERS")
"""By the name that `--format` takes: the export of a list of records, perhaps for an archive."""
TUNERS: dict[str, Callable[..., Any]] = _gathered("TUNERS")
"""By a library's name: what carries out a request to tune all of it."""
APPLIERS: dict[str, Callable[..., dict[str, str]]] = _gathered("APPLIERS")
"""By a library's name: the environment in which the layer gives it a database's winners."""
