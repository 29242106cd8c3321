"""The MTUT_* environment variables, read at each use so that a notebook can change them."""

import os
from pathlib import Path

import platformdirs

from mtut import check_choice

PRESETS = ("smoke", "laptop", "paper")


def data_folder() -> Path:
    """Where data sets and caches live: MTUT_DATA, else `data/` in a checkout, else the user's cache."""
    if named := os.environ.get("MTUT_DATA"):
        return Path(named).expanduser()
    return checkout_data() or platformdirs.user_cache_path("mtut")


def checkout_data() -> Path | None:
    """The repository's `data/` folder, or None when the package is installed on its own."""
    root = Path(__file__).resolve().parents[1]
    return root / "data" if (root / "environment.yml").exists() else None


def mirror() -> str | None:
    """The folder or URL that stands in for every download host."""
    return os.environ.get("MTUT_MIRROR") or None


def preset(name: str | None = None) -> str:
    """The preset in force: `name`, else MTUT_PRESET, else `laptop`."""
    name = name or os.environ.get("MTUT_PRESET") or "laptop"
    check_choice("preset", name, PRESETS)
    return name
