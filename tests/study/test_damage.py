"""Each kind of file is damaged in turn. Every command gives the undamaged result, or status 2 with the file's name."""

import re
import shutil
from collections import defaultdict

import numpy as np
import pytest
import yaml

import eegdx
from eegdx.analyses.attribution import Attribution
from eegdx.analyses.confounds import ConfoundTest
from eegdx.analyses.evidence import EvidenceSettings, Explanations
from eegdx.core.config.layers import dump_yaml
from eegdx.core.config.settings import describe
from eegdx.core.io.ledger import LEDGER
from eegdx.learning.importance import Gradients
from tests.fixtures.make import CONFIG, SIGNALS
from tests.running import ROOT, refusal, run, succeed
from tests.study.plugins import Counting

TREES = {name: CONFIG["models"][name] for name in ("xgboost", "logistic")}
STUDIES = {
    "trees": {"models": TREES, "analyses": {"confounds": ConfoundTest(permutations=19)}},
    "networks": {
        "models": {name: CONFIG["models"][name] for name in ("eegnet", "fusion")},
        "analyses": {
            "confounds": None,
            "explanations": Explanations(evidence=EvidenceSettings(background_epochs=1)),
            "attribution": Attribution(models=("eegnet",), gradients=Gradients(epochs_per_subject=1)),
            "counts": Counting(diary="/dev/null"),
        },
    },
}


def damaged(content, rng):
    """Emptied, cut at a line or anywhere, zeroed after its start, or with one digit changed."""
    half, digits = len(content) // 2, [match.start() for match in re.finditer(rb"[0-8]", content)] or [0]
    place = rng.choice(digits)
    forms = [
        b"",
        content[:half],
        content[: content.rfind(b"\n", 0, half) + 1],
        content[:half] + bytes(len(content) - half),
        content[:place] + bytes([content[place] + 1]) + content[place + 1 :],
    ]
    return next(forms[n] for n in rng.permutation(len(forms)) if forms[n] != content)


def kinds(root, rng):
    """One file of each kind, which is its path without numbers and digests. The ledger's entries are of few kinds."""
    groups = defaultdict(list)
    for path in sorted(root.rglob("*")):
        if path.is_file() and path.stat().st_size:
            kind = re.sub(r"[0-9a-f]{10,}|\d+", "", path.relative_to(root).as_posix())
            kind = re.sub(r"(report|analyses)/\w+/(?!section|logged)\w+\.|(studies/\w+/\w+)/.*", r"\1\2", kind)
            kind = re.sub(r"\.steps/.*", ".steps", kind)
            groups[(path.suffixes[0], "folds" in kind) if LEDGER in kind else kind].append(path)
    return [paths[rng.integers(len(paths))] for paths in groups.values()]


@pytest.mark.slow
@pytest.mark.parametrize("kind", STUDIES)
def test_every_command_gives_the_undamaged_result_or_names_the_file(kind, tmp_path):
    work, kept, rng = tmp_path / "work", tmp_path / "kept", np.random.default_rng(0)
    study, config = work / "study", tmp_path / "config.yaml"
    cohort = {"data.simulate": {"subjects": 12, "sfreq": 128, **SIGNALS}, "features.preset": "band_power"}
    config.write_text(dump_yaml(describe(CONFIG | STUDIES[kind] | cohort | {"out": study, "cache": work / "cache"})))
    succeed("fit", "--config", config)
    succeed("features", "--config", config)
    shutil.copy(min(work.rglob("*.edf")), tmp_path / "new.edf")
    (new := tmp_path / "new.csv").write_text("subject,path,age\nnew,new.edf,40\n")
    commands = [
        ["predict", study, new, *(["--explain", "--allow", "tests"] if kind == "networks" else [])],
        ["compare", study],
        ["report", study],
        ["audit", "--config", config],
        ["features", "--config", config],
        ["fit", "--config", config],
    ]

    def results(command):
        outcome = run(*command)
        shown = {"report": ["report.html"], "audit": ["audit.csv", "report.html"], "features": ["features.csv"]}
        everything = ["*.csv", "*.html", "*.jsonl", "[ra]*/*/*.csv", "[ra]*/*/*.svg", "studies/*/*.csv"]
        patterns = everything if command[0] == "fit" else shown.get(command[0], [])
        return outcome, {path: path.read_bytes() for pattern in patterns for path in study.glob(pattern)}

    expected = [results(command) for command in commands]
    assert [outcome.err for outcome, _ in expected if outcome.status] == []
    shutil.copytree(work, kept)
    chosen = kinds(work, rng)
    assert len(chosen) > 40
    for path in chosen:
        path.write_bytes(damaged(path.read_bytes(), rng))
        for command, (right, files) in zip(commands, expected, strict=True):
            outcome, found = results(command)
            if outcome.status == 2:
                assert path.name in outcome.err.partition("eegdx: error: ")[2], (path, command, outcome.err)
                assert command[0] != "fit" or path.name == "study.json", (path, outcome.err)
            else:
                assert (outcome.status, outcome.out) == (0, right.out), (path, command)
                assert [name for name in files if found.get(name) != files[name]] == [], (path, command)
        if path.name != "study.json":
            assert run(*commands[0]).out == expected[0][0].out, path
        shutil.rmtree(work)
        shutil.copytree(kept, work)


def test_a_config_that_is_cut_short_is_named_and_one_with_other_paths_still_predicts(study, cohort):
    config, new = study / "config.yaml", min(cohort.parent.glob("*.edf"))
    text, scores = config.read_text(), eegdx.load(study).predict(new)
    config.write_text(text.replace(str(cohort), "moved.csv"))
    assert eegdx.load(study).predict(new).equals(scores)
    for end in (0, text.index("cleaning:"), text.index("    class_path")):
        config.write_text(text[:end])
        for command in (["predict", study, new], ["fit", "--config", config]):
            outcome = run(*command)
            assert (outcome.status, "config.yaml is damaged" in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize("source", ["new", "format-1", "format-2"])
def test_an_edited_config_is_checked_in_a_copy_without_hidden_files(source, finished, cohort, tmp_path):
    original, new = finished, min(cohort.parent.glob("*.edf"))
    if source != "new":
        shutil.unpack_archive(ROOT / f"tests/fixtures/{source}.zip", tmp_path)
        original, new = tmp_path / "study", tmp_path / "new/cohort.csv"
    copy = shutil.copytree(original, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    predict = ["predict", copy, new, "--model", "xgboost"]
    succeed(*predict)
    content = yaml.safe_load((copy / "config.yaml").read_text())
    content["features"]["bands"] = {
        "delta": [1, 4],
        "theta": [4, 6],
        "alpha": [6, 9],
        "beta": [9, 30],
        "gamma": [30, 45],
    }
    (copy / "config.yaml").write_text(yaml.safe_dump(content))
    assert "no longer describes the study" in refusal(*predict)
    succeed("report", copy)  # This starts a ledger, with the edited config in it.
    assert "no longer describes the study" in refusal(*predict)


def test_a_large_entry_of_the_cache_is_checked_too(tmp_path):
    from eegdx.core.io.cache import caching, is_cached

    with caching(path := tmp_path / "large.npy") as partial:
        np.save(partial, np.ones(2**18))
    assert is_cached(path) and is_cached(shutil.copytree(tmp_path, tmp_path / "copy") / path.name)
    np.load(path, mmap_mode="r+")[1000:] = 0
    path.touch()
    assert not is_cached(path)
