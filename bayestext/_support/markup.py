"""From HTML, such as mail, to the text that its reader sees."""

import html
import re

import turbohtml

# Plain text may hold "a < b", "<ann@example.org>" or "<grin>", but hardly any of these.
_HTML = re.compile(
    r"</(a|b|blockquote|body|div|em|font|h[1-6]|html|i|li|p|pre|script|span|strong|style|table|td|u)>"
    r"|<(br|hr|html|p) ?/?>|<(a|body|br|div|html|img|meta|p|span|table)\s+[\w:-]+=|<!doctype html",
    re.IGNORECASE,
)
# A parser would take "<ann@example.org>" for a tag, and drop it.
_NO_TAG = re.compile(r"<(?![!?]|/?[a-z][\w:-]*(\s[^<>]*)?/?>)", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w+;")
_UNSEEN = (
    "head, iframe, script, style, template, title, xml, "
    "[hidden], [style*='display:none' i], [style*='display: none' i]"
)
_WITHIN_WORDS = (
    "a, abbr, b, big, cite, code, del, em, font, i, ins, mark, s, small, span, strike, strong, "
    "sub, sup, tt, u, wbr"
)


def plain_text(text: str) -> str:
    """A text without its markup. Plain text stays as it is.

    Examples
    --------
    >>> plain_text("<style>p { color: red }</style><p>Fish &amp; <b>ch</b>ips</p><p>Peas</p>")
    'Fish & chips Peas'
    >>> plain_text("Ann <ann@example.org> says that x<y & y>z")
    'Ann <ann@example.org> says that x<y & y>z'
    """
    if not _HTML.search(text):
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    page = turbohtml.parse(_NO_TAG.sub("&lt;", text))
    for element in page.select(_UNSEEN):
        element.extract()
    # The library's own layout runs words together in nested tables, of which mail is made.
    for element in page.select(f"body :not({_WITHIN_WORDS})"):
        element.insert_before(turbohtml.Text(" "))
        element.insert_after(turbohtml.Text(" "))
    return " ".join(page.text.split())
