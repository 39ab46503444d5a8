"""The report in headless Chromium, for a cohort whose table tries to write HTML."""

import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import eegdx
from eegdx.analyses.confounds import ConfoundTest
from eegdx.analyses.evidence import Explanations
from eegdx.features import FeatureSet
from eegdx.tabular import TabularLearner
from tests.datasets import EIGHT
from tests.fusion import small_fusion
from tests.layouts import write_table

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
NAME = "<img src=x onerror=console.error(1)>Zyxwv {{7*7}}"
CLASS, CONFOUND = "</td><script>console.error(2)</script>", "<b>age</b>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("secret-folder")
    path = write_table(root / "cohort", subjects=16, channels=EIGHT, conditions=("eyes_closed",))
    table = pd.read_csv(path).rename(columns={"age": CONFOUND}).replace({"diagnosis": {"patient": CLASS}})
    table = pd.concat([table, table.head(1)]).assign(subject=[f"{NAME} {number}" for number in range(17)])
    table.to_csv(path, index=False)
    config = {
        "data": {"path": str(path), "confounds": [CONFOUND]},
        "models": {"trees": TabularLearner(features=FeatureSet(preset="band_power")), "fusion": small_fusion()},
        "analyses": {"confounds": ConfoundTest(refit="never"), "explanations": Explanations()},
    }
    places = {"out": str(root / "study"), "cache": str(root / "cache")}
    return eegdx.fit(config, places, {"workers": 1, "split.folds": 2, "trainer.max_epochs": 2})


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser.new_page(offline=True)
        browser.close()


def test_it_loads_nothing_logs_nothing_and_shows_names_as_text(study, page):
    requests, messages, address = [], [], study.report(show_ids=True).as_uri()
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)
    page.goto(address)
    assert ([url for url in requests if not url.startswith("data:")], messages) == ([address], [])
    text = page.inner_text("body")
    assert all(words in text for words in (f"{NAME} 3", CLASS, CONFOUND))
    assert page.locator("script, b, img:not([src^='data:'])").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0) && document.images.length") >= 5
    assert page.evaluate("[...document.querySelectorAll('nav a')].every(a => document.querySelector(a.hash))")


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (390, 844)])
def test_it_fits_the_screen(study, page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto(study.report().as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == width
    sizes = "[...document.querySelectorAll('p, td, dd, figcaption')].map(e => parseFloat(getComputedStyle(e).fontSize))"
    assert min(page.evaluate(sizes)) >= 13
    answers = page.locator("#answers").bounding_box()
    assert answers["y"] + answers["height"] < height * (1 if width > height else 2)


def test_by_default_it_names_no_subject_and_no_path(study):
    html = study.report().read_text()
    figures = "".join(path.read_text() for path in study.path.rglob("*.svg"))
    assert not re.search(r"Zyxwv|secret-folder|\.edf", re.sub(r"base64,[^\"]*", "", html) + figures)
    assert len(set(re.findall(r"<h3>(P\d{3})", html))) == 16
