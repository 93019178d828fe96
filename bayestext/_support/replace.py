"""Replace a file only by a complete one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def writable(path: str | Path) -> Path:
    """The file that a path stands for, or an error that says why it cannot be written."""
    target = Path(path).expanduser().resolve()  # through a link, so that the link survives
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder, or otherwise not a file.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: it or its folder is read-only.")
    return target


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a path to write to. What is written there becomes ``path``, unless the block fails."""
    target = writable(path)
    # Not by tempfile: what that makes is private to its owner, and stays so when it is moved.
    draft = target.with_name(f".writing-{secrets.token_hex(8)}{target.suffix}")
    draft.touch(exist_ok=False)
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
