"""The stored results: one JSON file for each experiment, in `data/results/`."""

import json
from pathlib import Path
from typing import Any

from mtut import config


def result_path(name: str, preset: str | None = None) -> Path:
    """Only `laptop` writes `ID.json`, so that a quick run never replaces a real result."""
    preset = config.preset(preset)
    file = f"{name}.json" if preset == "laptop" else f"{name}.{preset}.json"
    return (config.checkout_data() or Path("data")) / "results" / file


def stored(name: str, preset: str | None = None) -> dict[str, Any] | None:
    """An experiment's result, or None if it has not been run."""
    path = result_path(name, preset)
    return json.loads(path.read_bytes()) if path.exists() else None


def stored_rows(name: str, preset: str | None = None) -> dict[str, dict[str, Any]]:
    """The result's rows, by their labels."""
    return {row["label"]: row for row in (stored(name, preset) or {}).get("rows", [])}
