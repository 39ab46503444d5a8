"""A person's page in headless Chromium, for a table that tries to write HTML."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import eegdx
from eegdx.features import FeatureSet
from eegdx.tabular import LinearLearner
from tests.layouts import write_table
from tests.report.test_browser import CHROMIUM, CLASS, NAME
from tests.report.test_browser import browser as browser
from tests.report.test_browser import page as page

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]
LEFT_FRONT = {"conditions": ("eyes_closed",), "effect_channels": ("Fp1", "F7"), "effect": 6.0}


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A patient with more theta at the left of the forehead, and someone whose file is missing."""
    root = tmp_path_factory.mktemp("secret-folder")
    cohort, new = (
        write_table(root / "cohort", subjects=24, **LEFT_FRONT),
        write_table(root / "new", seed=1, **LEFT_FRONT),
    )
    pd.read_csv(cohort).replace({"diagnosis": {"patient": CLASS}}).to_csv(cohort, index=False)
    rows = pd.read_csv(new).query("diagnosis == 'patient'").head(2)
    rows.assign(subject=[f"{NAME} 1", f"{NAME} 2"], path=[rows.path.iloc[0], "<i>lost.edf"]).to_csv(new, index=False)
    config = {"data.path": str(cohort), "models": {"linear": LinearLearner(features=FeatureSet(preset="band_power"))}}
    study = eegdx.fit(config, {"out": str(root / "study"), "cache": str(root / "cache"), "workers": 1})
    with pytest.raises(eegdx.UserError) as refused:
        study.predict(new, force=True, report=root / "pages")
    sent = tmp_path_factory.mktemp("sent")
    table = refused.value.table
    return table.assign(address=[Path(shutil.copy(path, sent)).as_uri() for path in table.page])


@pytest.mark.parametrize("person", [0, 1])
def test_it_loads_nothing_logs_nothing_and_shows_names_as_text(scored, page, person):
    requests, messages, row = [], [], scored.iloc[person]
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)
    page.goto(row.address)
    assert [url for url in requests if not url.startswith("data:")] == [row.address] and not messages
    assert page.locator("script, h1 img").count() == 0
    assert row.subject in page.inner_text("h1") and CLASS in page.inner_text("#model")
    assert "no diagnosis" in page.inner_text("#no-diagnosis")
    assert page.locator("#score").count() == (row.status != "failed")
    if row.status == "failed":
        assert row.reason in page.inner_text("#status")


def test_the_theta_map_is_red_at_the_left_of_the_forehead(scored, page):
    page.goto(scored.address[0])
    picture = page.get_by_label("theta power over the scalp").screenshot()
    pixels = np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"), float)
    redness = (pixels[..., 0] - pixels[..., 2]) / (pixels.sum(axis=2) + 1)
    down, across = np.argwhere(redness > 0.9 * redness.max()).mean(axis=0) / redness.shape
    assert redness.max() > 0.4 and down < 0.35 and across < 0.45


def test_the_dot_stands_at_the_score_and_beyond_the_controls(scored, page):
    page.goto(scored.address[0])
    dot, track = (page.locator(f"#standing {part}").first.bounding_box() for part in (".dot", ".track"))
    controls = page.locator("#standing .healthy .whisker").bounding_box()
    assert (dot["x"] + dot["width"] / 2 - track["x"]) / track["width"] == pytest.approx(scored.score[0], abs=0.02)
    assert controls["x"] + controls["width"] < dot["x"]


@pytest.mark.parametrize(("width", "media"), [(360, "screen"), (1100, "screen"), (700, "print")])
def test_nothing_is_wider_than_the_page(scored, page, width, media):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    page.goto(scored.address[0])
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_it_prints_on_two_sheets(scored, page):
    page.goto(scored.address[0])
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) == 2
