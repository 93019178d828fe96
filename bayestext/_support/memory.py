"""Refusing work that would not fit in memory, before it starts."""

from pathlib import Path

import psutil

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
BATCH_ENTRIES = 2_000_000


def free_bytes() -> int:
    """The memory that this process could still take, within its container's limit if it has one."""
    free = psutil.virtual_memory().available
    if CONTAINER_LIMIT.is_file() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def refuse_if_too_large(n_bytes: float, what: str, way_out: str) -> None:
    """Raise a MemoryError that gives the size and the way out, unless so much is free."""
    if n_bytes > (free := free_bytes()):
        sizes = f"about {n_bytes / 1e9:,.1f} GB, and {free / 1e9:.1f} GB is free"
        raise MemoryError(f"{what} would take {sizes}. {way_out}")


def row_batches(n_rows: int, n_columns: int) -> list[slice]:
    """Runs of rows, each so short that a table of it takes at most 16 MB."""
    size = max(1, BATCH_ENTRIES // n_columns)
    return [slice(start, start + size) for start in range(0, n_rows, size)]
