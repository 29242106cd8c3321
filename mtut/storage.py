"""Writing files so that an interrupt, or a second process, never leaves half of one."""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any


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


def write_json(target: Path, value: Any) -> None:
    write_bytes(target, json_bytes(value))


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=1) + "\n").encode()


def digest(value: Any) -> str:
    """A short hash of bytes, or of anything that JSON can hold."""
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:20]
