"""One progress bar for all long work. It appears after a second, and TQDM_DISABLE=1 silences it."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable | None, description: str, **options: Any) -> tqdm:
    if os.environ.get("RANK", "0") != "0":  # under torchrun, only the first process shows a bar
        options["disable"] = True
    return tqdm(items, desc=description, delay=1, leave=False, mininterval=0.5, **options)


def in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def note(text: str) -> None:
    """Tell the user something that does not stop the work: on stderr, or as ordinary output in a notebook."""
    if os.environ.get("RANK", "0") == "0":
        tqdm.write(f"mtut: {text}", sys.stdout if in_notebook() else sys.stderr)
