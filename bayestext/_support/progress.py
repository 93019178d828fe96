"""The one kind of progress bar."""

from collections.abc import Iterable

from tqdm.auto import tqdm

QUIET_SECONDS = 2


def progress_bar(
    what: str, steps: Iterable | None = None, *, total: int | None = None, show: bool = True
) -> tqdm:
    """A bar that appears only once the work has proved slow, and goes when it is done.

    Loop over it, or use it as a context and call ``update``; ``update(0)`` shows a sign of life.
    """
    hidden = {} if show else {"disable": True}  # left unset, TQDM_DISABLE has its say
    return tqdm(steps, what, total, leave=False, delay=QUIET_SECONDS, miniters=0, **hidden)
