"""Every page of the built site, in Chromium, served under a sub-path."""

import os
import re
import shutil
import threading
from functools import cache
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import sync_playwright

from booktools import BUILD, ROOT

SITE = BUILD / "html"
PAGES = sorted(
    p.relative_to(SITE).as_posix() for p in SITE.rglob("*.html") if "_static" not in p.parts
)
CHAPTERS = sorted(f"chapters/{path.stem}.html" for path in (ROOT / "chapters").glob("*.md"))


@cache
def soup(path):
    return BeautifulSoup(path.read_text(), "html.parser")


@pytest.fixture(scope="module")
def address():
    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            self.directory = str(SITE)
            inside = path.startswith("/a/book/")
            return super().translate_path(path.removeprefix("/a/book") if inside else "/missing")

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a/book/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM", "chromium"), "google-chrome", "chromium-browser"]
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.exit("Chromium is needed: install it, or set CHROMIUM to its path.", 1)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--enable-unsafe-swiftshader"]
        )


@pytest.fixture
def page(browser, address):
    """A phone-sized page that fails its test on a script error, a 404 or an outside request."""
    page, problems = browser.new_page(viewport={"width": 390, "height": 800}), []

    def refuse(route):
        problems.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith(address), refuse)
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("response", lambda r: problems.append(r.url) if r.status >= 400 else None)
    yield page
    page.close()
    # sphinx-thebe, which Jupyter Book always loads, may declare its constant twice.
    assert not [problem for problem in problems if "THEBE_JS_URL" not in problem]


def test_the_site_is_built():
    assert set(CHAPTERS) < set(PAGES), "run `make book` first"


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for link in soup(SITE / name).select("a[href]"):
        url = urlsplit(link["href"])
        if url.scheme:
            continue
        target = ((SITE / name).parent / unquote(url.path)).resolve() if url.path else SITE / name
        assert target.is_file(), link["href"]
        if url.fragment:
            assert soup(target).find(id=unquote(url.fragment)), link["href"]


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_is_clean_light_and_described(name):
    html, article = (SITE / name).read_text(), soup(SITE / name).select_one("article")
    assert not article.select(".stderr, .traceback")
    assert not re.search(rf"{re.escape(str(ROOT))}|site-packages|/tmp/", html)
    images = article.select("img")
    assert all(len(image["alt"].split()) > 3 for image in images)
    assert len(html) + sum((SITE / "chapters" / i["src"]).stat().st_size for i in images) < 3e6
    assert article.select("a[href*='_modules/bayestext']")
    assert 2 <= len(article.select("div.exercise")) == len(article.select("div.solution")) <= 4
    download = nbformat.read(SITE / "_sources" / name.replace(".html", ".ipynb"), 4)
    assert not any("{glue" in cell.source for cell in download.cells)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_renders_on_a_phone(page, address, name):
    page.goto(address + name)
    page.wait_for_function("""() =>
        [...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container svg')) &&
        [...document.querySelectorAll('.plotly-figure')].every(
            f => f.querySelector('.main-svg .hm, .main-svg .slice, .gl-container canvas'))""")
    assert not page.locator("[data-mjx-error]").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    clipped = """[...document.querySelectorAll('div.math svg')]
        .filter(svg => svg.getBoundingClientRect().right > 390).length"""
    assert not page.evaluate(clipped)


def test_plotly_follows_the_theme_and_code_can_be_copied(page, address):
    page.goto(address + "chapters/04-vanilla.html")
    inks = set()
    for theme in ("dark", "light"):
        page.evaluate(f"document.documentElement.dataset.theme = '{theme}'")
        ink = page.wait_for_function("""() => {
            const title = document.querySelector('.plotly-figure .xtitle');
            const ink = getComputedStyle(document.body).color;
            return title?.style.fill === ink && ink }""")
        inks.add(ink.json_value())
    assert len(inks) == 2
    assert page.locator("button.copybtn").count() > 10


def test_search_finds_a_term(page, address):
    page.goto(address + "search.html?q=Cholesky")
    page.wait_for_selector("#search-results a[href*='05-covariance']")


def test_the_phone_menu_opens(page, address):
    page.goto(address + "index.html")
    page.locator(".primary-toggle:visible").first.click()
    page.locator("a[href*='03-softmax']:visible", has_text="Softmax and").first.click()
    page.wait_for_url("**/03-softmax.html")
