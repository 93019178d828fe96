"""How the loops are compiled and cached."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import caching, event

SOURCES = sorted(Path(__file__).parent.glob("*.py"))
DIGEST = sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()[:8]


@cache  # so it is said once, and not for each loop
def _warn(folder: str, trouble: str) -> None:
    warnings.warn(f"The cache of compiled code in {folder} {trouble}.", stacklevel=1)


class _Cache(caching.FunctionCache):
    """Numba's cache, whose troubles cost a compilation and not the fit."""

    def load_overload(self, *key: Any) -> Any:
        try:
            return super().load_overload(*key)
        except Exception:  # unpickling a damaged file can raise anything
            _warn(self.cache_path, "is damaged, so the code is compiled again")
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *entry: Any) -> None:
        try:
            super().save_overload(*entry)
        except Exception:
            _warn(self.cache_path, "cannot be written. Free some space, or set NUMBA_CACHE_DIR")


def compiled(function: Callable, **options: Any) -> Any:
    """Compile a function when it is first called, and keep the result on disk if that can be."""
    # Numba watches only the function's own file, not those that it calls into. But it files the
    # result under this name, so an edit anywhere in this folder leads to a new compilation.
    function.__qualname__ += f"_{DIGEST}"
    loop = njit(function, nogil=True, fastmath=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # there is no folder that the cache could be written to
        loop._cache = _Cache(function)
    return loop


# For loops that allocate nothing: each row's view is then made without counting references.
inner_loop = partial(compiled, _nrt=False)


def while_compiling(tick: Callable[[], object]) -> AbstractContextManager:
    """A context in which ``tick`` is called at every pass of the compiler, if it has to run."""

    class Ticker(event.Listener):
        def on_start(self, _: Any) -> None:
            tick()

        on_end = on_start

    return event.install_listener("numba:run_pass", Ticker())
