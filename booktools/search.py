"""Rank the page that explains a word above the pages that mention it."""

from collections import Counter, defaultdict
from typing import Any

from docutils import nodes

LEAST_USES = 3
EXPLAINING = ("chapters/", "reference/start", "reference/command-line", "reference/encoders")


def promote_main_pages(app: Any) -> list:
    """Index each word as if it were in the title of the page whose prose uses it most.

    Sphinx records only whether a page has a word, and so sorts most results by the alphabet.
    """
    index = app.builder.indexer
    uses: defaultdict[str, Counter] = defaultdict(Counter)
    for page in sorted(name for name in app.env.found_docs if name.startswith(EXPLAINING)):
        prose = " ".join(p.astext() for p in app.env.get_doctree(page).findall(nodes.paragraph))
        for word, count in Counter(index.lang.split(prose.lower())).items():
            uses[index.lang.stem(word)][page] += count
    for stem, pages in uses.items():
        [(page, count)] = pages.most_common(1)
        if count >= LEAST_USES and index.lang.word_filter(stem):
            index._title_mapping.setdefault(stem, set()).add(page)
    return []  # the event asks for extra pages
