"""The sections on clinical use in headless Chromium, for a cohort with markup and a person's name among its sites."""

import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import eegdx
from tests.datasets import EIGHT
from tests.layouts import write_table

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
MARKUP, RARE = "<b>North</b>", "Dr Zyxwv's practice"


def test_it_shows_the_files_figures_as_text_and_nothing_of_a_few_people(tmp_path):
    path = write_table(tmp_path / "cohort", subjects=24, seconds=20, channels=EIGHT, conditions=("eyes_closed",))
    table = pd.read_csv(path).sort_values("diagnosis")
    table.assign(site=[MARKUP] * 6 + ["South"] * 6 + [MARKUP] * 5 + ["South"] * 6 + [RARE]).to_csv(path, index=False)
    places = {"data.path": str(path), "out": str(tmp_path / "study"), "cache": str(tmp_path / "cache")}
    settings = {"features.preset": "band_power", "workers": 1, "split.folds": 2, "analyses.confounds": None}
    study = eegdx.fit("starter/trees", places, settings)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        page.set_viewport_size({"width": 390, "height": 844})
        page.goto((study.path / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator(".headline tr", has_text="age and sex alone (no EEG)").count() == 1
        section = page.locator("section[id^=section]", has=page.locator("h2", has_text="Clinical use"))
        assert section.locator("img").evaluate_all("all => all.map(image => image.naturalWidth > 0)") == [True, True]
        assert section.locator("b, script").count() == 0 and "Zyxwv" not in page.content()

        def cells(*words):
            rows = [row.split("\t") for row in section.locator("tr").all_inner_texts()]
            return next([cell.strip() for cell in row] for row in rows if all(word in "".join(row) for word in words))

        ppv = study.table("clinical_metrics").query("fixed == 'sensitivity' and metric == 'ppv'").iloc[0]
        assert f"{ppv.value:.2f} [{ppv.low:.2f}, {ppv.high:.2f}]" in cells("xgboost", "90% sensitivity")
        assert cells("site: South")[1:3] == ["6", "6"] and "–" not in cells("site: South")
        assert cells(f"site: {MARKUP}")[1:6] == ["withheld", "withheld", "xgboost", "–", "–"]
        assert cells("site: all others")[1:] == ["withheld", "withheld", "xgboost", "–", "–", "–"]
