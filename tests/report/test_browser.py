"""The report in headless Chromium, for a cohort whose table tries to write HTML."""

import re
import shutil
from base64 import b64decode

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
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]
NAME = "<img src=x onerror=console.error(1)>Zyxwv {{7*7}}"
CLASS, CONFOUND = "</td><script>console.error(2)</script>", "<b>age</b>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("secret-folder")
    path = write_table(root / "cohort", subjects=16, channels=EIGHT, conditions=("eyes_closed",))
    table = pd.read_csv(path).rename(columns={"age": CONFOUND}).replace({"diagnosis": {"patient": CLASS}})
    table = pd.concat([table, table.head(1)]).assign(subject=[f"{NAME} {number}" for number in range(17)])
    table = table.assign(ward=table.diagnosis.map({"control": "Dr Qponm", CLASS: "Dr Lovelace"}))
    table.to_csv(path, index=False)
    config = {
        "data": {"path": str(path), "confounds": [CONFOUND, "ward"]},
        "models": {"trees": TabularLearner(features=FeatureSet(preset="band_power")), "fusion": small_fusion()},
        "analyses": {"confounds": ConfoundTest(refit="never"), "explanations": Explanations()},
    }
    places = {"out": str(root / "study"), "cache": str(root / "cache")}
    settings = {"workers": 1, "split.folds": 2, "trainer.max_epochs": 2}
    eegdx.audit(config, places, settings)
    return eegdx.fit(config, places, settings)


@pytest.fixture(scope="module")
def shared(study, tmp_path_factory):
    """The page as `fit` wrote it, away from its folder."""
    return shutil.copy(study.path / "report.html", tmp_path_factory.mktemp("sent") / "report.html")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    with browser.new_page(offline=True) as page:
        yield page


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def section(page, title):
    return page.locator("section[id^=section]", has=page.locator("h2", has_text=title))


@pytest.mark.parametrize("private", [False, True])
def test_it_loads_nothing_logs_nothing_and_shows_names_as_text(study, shared, page, private):
    path = study.path / "private/recordings.html" if private else study.report(show_ids=True)
    requests, messages, address = [], [], path.as_uri()
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)
    page.goto(address)
    unfold(page)
    assert ([url for url in requests if not url.startswith("data:")], messages) == ([address], [])
    text = page.inner_text("body")
    if private:
        assert "Do not share" in text and not any(words in page.content() for words in ("Zyxwv", "console.error"))
    else:
        assert all(words in text for words in (f"{NAME} 3", CLASS, CONFOUND))
    assert page.locator("script, b, img:not([src^='data:'])").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("[...document.querySelectorAll('a')].every(a => document.querySelector(a.hash))")


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (390, 844)])
def test_it_fits_the_screen(study, shared, page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto(shared.as_uri())
    assert page.inner_text("h1") == f"Predicting diagnosis from EEG (“{CLASS}” against “control”)"
    sizes = "[...document.querySelectorAll('p, td, dd, figcaption')].map(e => parseFloat(getComputedStyle(e).fontSize))"
    assert min(page.evaluate(sizes)) >= 13
    for part, screens in (("#conclusion", 1), (".headline", 1), ("#answers", 1.5 if width > height else 3)):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] < height * screens, part
    for path in (shared, study.path / "private/recordings.html"):
        page.goto(path.as_uri())
        unfold(page)
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("article").first.locator("svg.traces path:not(.grid)").count() == 3 * len(EIGHT)
    assert page.locator("svg.traces").first.bounding_box()["width"] > 300


def test_it_shows_the_people_the_eeg_and_the_methods_in_words(shared, page):
    page.goto(shared.as_uri())
    unfold(page)
    titles = page.locator("nav a").all_inner_texts()
    assert titles[:4] == ["The people", "The audit", "The EEG", "Performance"] and titles[-1] == "Methods"
    pictures = {
        title: section(page, title).locator("img").evaluate_all("all => all.map(e => e.alt)") for title in titles
    }
    assert pictures["The people"][0].startswith("From recordings found") and "flagged" in pictures["The audit"][0]
    assert [alt.split()[1] for alt in pictures["The EEG"][:2]] == ["spectra,", "band"]
    assert section(page, "The people").locator("tr", has_text="Subjects").first.inner_text().split() == [
        "Subjects",
        "8",
        "8",
        "16",
    ]
    methods = section(page, "Methods")
    assert "“trees” had 40 features of power by channel" in methods.inner_text()
    assert "1. The people" in methods.locator("tr", has_text="The flow of subjects").inner_text()
    assert "Fixed scores, widened: the labels were shuffled" in section(page, "Performance").inner_text()
    assert "Mains interference: how far the hum" in section(page, "The audit").inner_text()
    assert not re.search(r"sfreq|mains_power|rolloff_|\.eyes_closed\.|\(s\) ", page.inner_text("body"))


def test_long_tables_fold_away_and_open_on_a_click_or_in_print(shared, page):
    page.goto(shared.as_uri())
    checklist = page.locator("details", has_text="TRIPOD+AI")
    folded = checklist.bounding_box()["height"]
    assert folded < 100
    assert max(page.locator("figure.table tbody").evaluate_all("all => all.map(e => e.rows.length)")) <= 24
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 720, "height": 1000})
    assert checklist.bounding_box()["height"] > 10 * folded
    assert page.evaluate("document.documentElement.scrollWidth") == 720
    page.emulate_media(media="screen")
    checklist.locator("summary").click()
    assert checklist.locator("tr", has_text="Ethical approval").is_visible()


def test_nothing_that_is_shared_names_a_subject_a_path_or_the_private_pages(study, shared, tmp_path):
    html = shared.read_text()
    figures = [b64decode(each).decode() for each in re.findall(r"svg\+xml;base64,([^\"]*)", html)]
    export = study.export(tmp_path, models="trees").path
    exported = [f"{path.relative_to(export)} {path.read_bytes()}" for path in export.rglob("*") if path.is_file()]
    assert len(figures) >= 8 and (study.path / "private/recordings.html").exists()
    for text in (re.sub(r"base64,[^\"]*", "", html), *figures, *exported):
        assert not re.search(r"Zyxwv|Qponm|Lovelace|secret-folder|closed\.edf|recordings\.html|description\.json", text)
    assert len(set(re.findall(r"<h3>(P\d{3})", html))) == 16
