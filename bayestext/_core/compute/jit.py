"""How the loops are compiled and cached."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit

SOURCES = sorted(Path(__file__).parent.glob("*.py"))
DIGEST = sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()[:8]


def compiled(function: Callable, **options: Any) -> Any:
    """Compile a function when it is first called, and keep the result on disk if that can be."""
    # Numba watches only the function's own file, not those that it calls into. But it files the
    # result under this name, so an edit anywhere in this folder leads to a new compilation.
    function.__qualname__ += f"_{DIGEST}"
    options |= {"nogil": True, "fastmath": True, "error_model": "numpy"}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # there is no folder that the cache could be written to
        return njit(function, **options)


# For loops that allocate nothing: each row's view is then made without counting references.
inner_loop = partial(compiled, _nrt=False)
