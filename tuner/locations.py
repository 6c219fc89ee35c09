"""Where bundled files, the user's database and caches are."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
_APPLICATION = "opencl-tuner"


def bundled(folder: str) -> Path:
    """A top-level folder of the project: inside the package in a wheel, beside it in a checkout."""
    installed = PACKAGE / "bundled" / folder
    return installed if installed.is_dir() else PACKAGE.parent / folder


def database_path(given: str | os.PathLike[str] | None = None) -> Path:
    chosen = given or os.environ.get("TUNER_DB")
    return Path(chosen).expanduser() if chosen else own_database_path()


def own_database_path() -> Path:
    """The one in the user's data folder, which is used where no other is named."""
    return platformdirs.user_data_path(_APPLICATION, appauthor=False) / "tuning.db"


def trusted_files_path() -> Path:
    """Where the definition files that this user has named are listed."""
    return platformdirs.user_config_path(_APPLICATION, appauthor=False) / "definitions.txt"


def cache_folder() -> Path:
    chosen = os.environ.get("TUNER_CACHE")
    return Path(chosen) if chosen else platformdirs.user_cache_path(_APPLICATION, appauthor=False)
