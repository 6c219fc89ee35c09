"""Tunes an installed CLBlast through its C API. `apply` gives a running program the winners."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tuner.clblast.overrides import apply

__all__ = ["apply"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that workers do not wait for the database's modules.
    if name != "apply":
        raise AttributeError(f"module 'tuner.clblast' has no attribute {name!r}")
    from tuner.clblast.overrides import apply

    return apply
