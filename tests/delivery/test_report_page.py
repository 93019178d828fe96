"""``bayestext report`` in Chromium: on a phone and on paper, with few classes and with many."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from bayestext.cli import main
from booktools.browser import PHONE

ODD = [
    "<img src=x onerror=alert(1)>",
    "$5 to $10 & more",
    "\u0641\u0627\u062a\u0648\u0631\u0629",
    "w" * 90,
]
SMALLEST_TYPE = """Math.min(...[...document.querySelectorAll('body *')]
    .filter(e => e.checkVisibility()).map(e => parseFloat(getComputedStyle(e).fontSize)))"""


def texts(labels, rng):
    cues = np.where(rng.random(len(labels)) < 0.9, labels, rng.permutation(labels))
    return [f"cue{k}x 1 <2 " + " ".join(f"w{n}" for n in rng.integers(300, size=3)) for k in cues]


@pytest.fixture(
    scope="module", params=[(5, ["<b>North</b>", "South"]), (150, ["Jan", "Feb", "Mar"])]
)
def report(request, tmp_path_factory):
    (n_classes, groups), folder = request.param, tmp_path_factory.mktemp("report")
    rng, names = np.random.default_rng(0), np.array([*ODD, *(f"topic {k}" for k in range(146))])
    old, new = (rng.integers(n_classes, size=n) for n in (200 + 10 * n_classes, 1200))
    new[-100:] = 0  # the last group's change
    pd.DataFrame({"text": texts(old, rng), "label": names[old]}).to_csv(folder / "old.csv")
    by = np.repeat(groups, len(new) // len(groups))
    pd.DataFrame({"text": texts(new, rng), "by": by}).to_csv(folder / "new.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["train", "old.csv", "-o", "model"]) == 0
        assert main(["report", "model", "new.csv", "--by", "by", "-o", "report.html"]) == 0
    return folder / "report.html", n_classes, groups


@pytest.fixture
def opened(browser, report):
    page, requests = browser.new_page(**PHONE, offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report[0].as_uri())
    yield page
    page.close()
    assert requests == [report[0].as_uri()]


def test_it_is_legible_on_a_phone_and_users_text_stays_text(opened, report):
    expect(opened.locator("article h3").first).to_have_text(
        f"{ODD[0]} is more common in {report[2][-1]}"
    )
    assert opened.evaluate("document.documentElement.scrollHeight") < 16 * 800  # screens
    opened.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert opened.evaluate("document.documentElement.scrollWidth") <= 390
    assert opened.evaluate(SMALLEST_TYPE) >= 12
    assert set(ODD) < set(opened.locator("article[id] h3").all_inner_texts())
    assert not opened.locator("img, script").count()


def test_a_link_leads_to_its_class_even_if_that_is_folded(opened):
    opened.evaluate("document.querySelector('details:has(> .shares a)')?.setAttribute('open', '')")
    link = opened.locator(".shares a").last
    link.click()
    expect(opened.locator(link.get_attribute("href"))).to_be_in_viewport()


def test_every_class_is_printed_within_the_paper(opened, report):
    opened.emulate_media(media="print", color_scheme="dark")
    opened.set_viewport_size({"width": 700, "height": 1000})
    printed = (
        "[...document.querySelectorAll('article[id]')].filter(e => e.checkVisibility()).length"
    )
    assert opened.evaluate(printed) == report[1]
    assert opened.evaluate("document.documentElement.scrollWidth") <= 700
    assert opened.evaluate("getComputedStyle(document.body).color") == "rgb(0, 0, 0)"
