"""The manual's examples work. `sh` and `python` blocks run; `yaml` blocks and commands in `text` blocks are parsed."""

import math
import re
import shlex
import shutil
import subprocess
import sys
import types

import pytest

from eegdx.study.config import load_config
from eegdx.tabular import TabularLearner
from tests.datasets import EIGHT
from tests.layouts import write_bids
from tests.running import ROOT, succeed

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page, language):
    lines = [line for block in blocks(page, language) for line in block.splitlines()]
    return [shlex.split(line.replace("python -m eegdx", "eegdx"), comments=True) for line in lines if line.strip()]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_bids(tmp_path_factory.mktemp("docs") / "cohort", subjects=16, seconds=28, channels=EIGHT)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda page: page.stem)
def test_commands_and_code_run(page, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TabularLearner, "fit_seconds", lambda *_: math.inf)
    (tmp_path / "cohort").symlink_to(cohort)
    shutil.copy(min(cohort.rglob("*Closed_eeg.edf")), "new.edf")
    for program, *arguments in commands(page, "sh"):
        if program == "eegdx":
            trains = arguments[0] in ("fit", "audit", "features")
            succeed(*arguments, *(["--workers", 1, "--trainer.max_epochs", 1] if trains else []))
        else:
            assert program == "make"
            subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
    # As one script, in a module that this process can import, as it could a user's own.
    monkeypatch.setitem(sys.modules, "script", script := types.ModuleType("script"))
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    exec("\n".join(blocks(page, "python")), vars(script))
    if page.stem == "lightning":
        assert script.gradients.record["importance"] and "cma/mine" in script.trainer.callback_metrics
        assert script.study.table("chance").test.tolist() == ["refitted"]
        assert set(script.study.table("analyses/attribution/channels").method) == {"the spread of the class means"}


@every_page
def test_configs_are_valid(page, tmp_path):
    for number, block in enumerate(blocks(page, "yaml")):
        (path := tmp_path / f"{number}.yaml").write_text(block)
        load_config([path]).learners()
    for program, *arguments in commands(page, "text"):
        if program == "eegdx" and arguments[0] in ("fit", "audit"):
            succeed(*arguments, "--print_config")


@every_page
def test_links_and_benchmarks_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    for name in re.findall(r"python -m benchmarks\.(\w+)", text):
        assert (ROOT / f"benchmarks/{name}.py").exists() or (ROOT / f"benchmarks/{name}/__main__.py").exists()


def test_the_readme_lists_every_page():
    assert all(f"({page.relative_to(ROOT)})" in PAGES[0].read_text() for page in PAGES[1:])
