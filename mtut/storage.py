"""Writing files so that an interrupt, or a second process, never leaves half of one."""

import csv
import hashlib
import io
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

# Text that a spreadsheet would run as a formula, or would change into a date or another number, such as 1-2 or 007.
UNSAFE_CELL = re.compile(r"\s*[=+\-@].*|[\t\r].*|(?!(0|[1-9]\d{0,10})$)\d[\d\s.,:/%eE+-]*", re.DOTALL)


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        try:
            yield draft
        except OSError as error:
            if error.errno and not error.filename:  # as when the disk is full
                error.filename = str(target)
            raise
        try:
            draft.replace(target)
        except OSError:
            if not (draft.is_dir() and target.is_dir()):  # if both are, another process made it first
                raise


def write_files(contents: dict[Path, bytes]) -> None:
    """Write every file in full before any replaces an older one, so that a full disk leaves the old set whole."""
    with ExitStack() as drafts:
        for target, content in reversed(contents.items()):  # the stack moves them into place in the reverse order
            drafts.enter_context(atomic_path(target)).write_bytes(content)


def write_bytes(target: Path, content: bytes) -> None:
    write_files({target: content})


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=1) + "\n").encode()


def csv_bytes(rows: Sequence[dict[str, Any]]) -> bytes:
    """A table for a spreadsheet, in UTF-8 with a byte-order mark. An `UNSAFE_CELL` gets an apostrophe in front."""
    text, columns = io.StringIO(), list(dict.fromkeys(name for row in rows for name in row))
    for row in [{name: name for name in columns}, *rows]:
        cells = map(row.get, columns)
        safe = [f"'{cell}" if isinstance(cell, str) and UNSAFE_CELL.fullmatch(cell) else cell for cell in cells]
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerow(safe)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def digest(value: Any) -> str:
    """A short hash of bytes, or of anything that JSON can hold."""
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:20]
