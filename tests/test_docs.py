"""The manual's examples work. `sh` and `python` blocks run; `yaml` blocks and commands in `text` blocks are parsed."""

import functools
import io
import math
import re
import shlex
import shutil
import subprocess
import sys
import types

import pandas as pd
import pytest

from docs.hooks.reference import on_page_markdown
from eegdx.study.config import load_config
from eegdx.tabular import TabularLearner
from tests.datasets import EIGHT
from tests.layouts import write_bids
from tests.running import ROOT, succeed

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.stem}")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page, language):
    lines = [line for block in blocks(page, language) for line in block.splitlines()]
    return [shlex.split(line.replace("python -m eegdx", "eegdx"), comments=True) for line in lines if line.strip()]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_bids(tmp_path_factory.mktemp("docs") / "cohort", subjects=16, seconds=28, channels=EIGHT)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_commands_and_code_run(page, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.stem != "tutorial":  # Its verdicts are checked, so it runs the tests that users get.
        monkeypatch.setattr(TabularLearner, "fit_seconds", lambda *_: math.inf)
    (tmp_path / "cohort").symlink_to(cohort)
    shutil.copy(min(cohort.rglob("*Closed_eeg.edf")), "new.edf")
    printed = []
    for program, *arguments in commands(page, "sh"):
        if program == "eegdx":
            trains = arguments[0] in ("fit", "audit", "features", "pretrain")
            printed.append(succeed(*arguments, *(["--workers", 1, "--trainer.max_epochs", 1] if trains else [])).out)
        else:
            assert program == "make"
            subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
    # As one script, in a module that this process can import, as it could a user's own.
    monkeypatch.setitem(sys.modules, "script", script := types.ModuleType("script"))
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    exec("\n".join(blocks(page, "python")), vars(script))
    if page.stem == "tutorial":
        check_the_tutorials_story(printed)
    if page.stem == "training":
        assert "SGD (momentum 0.9)" in (tmp_path / "checkpoints/eegnet/study.json").read_text()
        assert script.module.named_loss.name == "BrierLoss" and pd.read_csv("curve.csv").train_loss.max() < 2
        assert script.gradients.record["importance"] and "cma/mine" in script.fusion_trainer.callback_metrics
        assert script.study.table("chance").test.tolist() == ["refitted"]
        assert set(script.study.table("analyses/attribution/channels").method) == {"the spread of the class means"}


def check_the_tutorials_story(printed):
    _, _, true, _, false, _, _, _, calibrated, scored, _, visitors = printed
    assert list(pd.read_csv("study/audit.csv").query("flagged").variable) == ["age"]
    assert true.startswith("Supported.") and "better than chance and beyond age, sex and site" in true
    assert false.startswith("Confounded.") and "more of the class control whose age is" in false
    inside, only_age, outside = (
        pd.read_csv(f"{folder}/metrics.csv").query("model == 'ensemble'").set_index("metric")
        for folder in ("study", "false-study", "study/external/other-lab")
    )
    assert only_age.low["auc"] > 0.5
    quoted = [*inside.loc["auc", ["value", "low", "high"]], inside.value["sensitivity"]]
    assert quoted == pytest.approx([0.92, 0.81, 0.97, 0.82], abs=0.03)
    assert list(outside.value[["auc", "sensitivity"]]) == pytest.approx([0.79, 0.52], abs=0.05)
    answers = pd.read_csv(io.StringIO(scored))[["predicted", "grade", "status"]]
    assert answers.to_numpy().tolist() == [["patient", "replicated", "ok"]]
    assert "Calibrated on 25 healthy people" in calibrated
    answers = pd.read_csv(io.StringIO(visitors)).query("model == 'ensemble'").predicted.fillna("withheld")
    assert list(answers) == ["withheld", "patient", "control", "patient", "control", "patient"]
    flagged = pd.read_csv("pages/deviations.csv").query("flagged")
    assert flagged[["subject", "feature"]].to_numpy().tolist() == [["sub-004", "frontal_theta_power"]]


@every_page
def test_configs_are_valid(page, tmp_path):
    for number, block in enumerate(blocks(page, "yaml")):
        (path := tmp_path / f"{number}.yaml").write_text(block)
        load_config([path]).learners()
    for program, *arguments in commands(page, "text"):
        if program == "eegdx" and arguments[0] in ("fit", "audit"):
            succeed(*arguments, "--print_config")


@functools.cache
def anchors(page):
    """The anchors of a page's headings, with those that the reference generates."""
    headings = re.findall(r"^#+ (.*?)(?: \{ *#([\w-]+) *\})?$", on_page_markdown(page.read_text()), re.MULTILINE)
    return [stated or re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title, stated in headings]


@every_page
def test_links_and_benchmarks_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            assert anchor in anchors(target.resolve())
    for name in re.findall(r"python -m benchmarks\.(\w+)", text):
        assert (ROOT / f"benchmarks/{name}.py").exists() or (ROOT / f"benchmarks/{name}/__main__.py").exists()
