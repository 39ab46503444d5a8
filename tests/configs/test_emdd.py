"""Every config in configs/emdd/, through the real entry point, on simulated signals and generated weights."""

import io
import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from safetensors.torch import save_file

from eegdx.data.simulation import Simulation, simulate
from eegdx.models import pretrained
from eegdx.study.config import load_config
from eegdx.training import RandomEEGPT
from tests.configs import paper_outputs
from tests.datasets import make_signal
from tests.explanations import chat_server, follow_schema
from tests.running import ROOT, refusal, succeed

pytestmark = pytest.mark.slow
CHANNELS = ("F3", "F4", "O1", "O2")
THREE = ("eegpt", "eegnet", "conformer")
MODELS = {
    "ablations": ("eegpt", "eegpt_only", "eegpt_random"),
    "conformer": ("conformer",),
    "eegnet": ("eegnet",),
    "encoders": THREE,
    "kfold": THREE,
    "loso": THREE,
    "main": ("eegpt",),
    "random": ("eegpt_random",),
    "sweep": ("eegpt",),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("emdd")
    simulate(root / "cohort", Simulation(subjects=10, seconds=20, channels=CHANNELS, conditions=("eyes_closed",)))
    save_file(
        RandomEEGPT(seed=1).frozen(make_signal(CHANNELS, 256.0, 1024)).network.state_dict(), root / "model.safetensors"
    )
    yield root
    (root / "model.safetensors").unlink()


def options(config, root, out):
    chosen = ["--config", f"emdd/{config}", "--config", ROOT / "tests/configs/overlays/emdd.yaml"]
    chosen += ["--data.path", root / "cohort", "--cache", root / "cache", "--out", out]
    for model in MODELS[config]:
        chosen += [f"--models.{model}.epochs_per_recording", 2, f"--models.{model}.batch_size", 8]
        if model in ("eegpt", "eegpt_only"):
            chosen += [f"--models.{model}.encoder.weights", root / "model.safetensors"]
        elif model in THREE:
            chosen += [f"--models.{model}.encoder.batch_size", 8, f"--models.{model}.encoder.epochs_per_subject", 2]
    return chosen


def fit(config, root, out, *more):
    outcome = succeed("fit", *options(config, root, out), *more)
    assert paper_outputs.missing("emdd", f"emdd/{config}", out) == []
    return outcome


def served(url):
    narrator = {"class_path": "eegdx.analyses.narration.ServedLanguageModel", "init_args": {"url": url, "model": "m"}}
    return ["--analyses.explanations.narrator", json.dumps(narrator)]


def explanations(study):
    return pd.DataFrame(map(json.loads, (study / "explanations.jsonl").read_text().splitlines()))


def test_no_config_is_left_out():
    assert {path.stem for path in (ROOT / "configs/emdd").iterdir()} == set(MODELS)
    assert paper_outputs.configs("emdd") <= {f"emdd/{name}" for name in MODELS}


def test_the_three_models_differ_only_in_the_encoders_network():
    eegpt, eegnet, conformer = map(load_config(["emdd/encoders"]).models.get, THREE)
    assert replace(eegnet, encoder=eegpt.encoder) == replace(conformer, encoder=eegpt.encoder) == eegpt
    assert replace(conformer.encoder, network=eegnet.encoder.network) == eegnet.encoder
    assert eegpt.rank_with_validation


@pytest.mark.parametrize(
    ("config", "more", "explained"),
    [
        ("eegnet", [], 4),
        ("conformer", [], 4),
        ("encoders", ["--models.eegnet", "null", "--models.conformer", "null"], 4),
        ("random", [], 4),
        ("kfold", ["--split.folds", 2], 30),
        ("loso", ["--models.eegnet", "null", "--models.conformer", "null"], 10),
    ],
)
def test_each_test_subject_is_explained_with_its_out_of_fold_probability(config, more, explained, root, tmp_path):
    outcome = fit(config, root, tmp_path, *more)
    records = explanations(tmp_path).merge(pd.read_csv(tmp_path / "predictions.csv"), on=["model", "subject", "fold"])
    assert len(records) == explained
    assert records.probability.tolist() == pytest.approx(records.p_patient.tolist())
    report = (tmp_path / "report.html").read_text()
    assert report.count("This is research output and no diagnosis.") == explained
    for output in (outcome.out + outcome.err, report, *records.text):
        assert ("random-weight control" in output) == (config == "random")


def test_a_moved_study_explains_a_file_and_sends_nothing_unless_allowed(root, tmp_path):
    with chat_server(follow_schema) as (url, requests):
        fit("main", root, tmp_path / "study", *served(url))
        moved = shutil.move(tmp_path / "study", tmp_path / "moved")
        record = explanations(moved).iloc[0]
        [file] = (root / "cohort").rglob(f"*{record.subject.removeprefix('sub-')}_*eeg.edf")
        assert record.source == "llm"
        requests.clear()

        outcome = succeed("predict", moved, file, "--explain")
        assert (pd.read_csv(io.StringIO(outcome.out)).source[0], requests) == ("template", [])
        assert "--allow" in outcome.err
        row = pd.read_csv(io.StringIO(succeed("predict", moved, file, "--explain", "--allow", url).out)).iloc[0]
    assert (row.source, row.text, row.score) == ("llm", record.text, pytest.approx(record.probability))


def test_the_ablations(root, tmp_path):
    with chat_server(follow_schema) as (url, _):
        fit("ablations", root, tmp_path, *served(url))
    assert set(pd.read_csv(tmp_path / "metrics.csv").model) == set(MODELS["ablations"])
    assert pd.read_csv(tmp_path / "analyses/explanations/text_quality.csv").variant.nunique() == 6
    assert "The risk is high." in (tmp_path / "report.html").read_text()


def test_the_sweep(root, tmp_path):
    fit("sweep", root, tmp_path, "--analyses.sweep.folds", 2, "--analyses.sweep.ks", "[10, 96]")
    assert pd.read_csv(tmp_path / "analyses/sweep/sweep.csv").k.tolist() == [10, 96]


def test_without_the_weights_the_study_stops_before_any_work(root, tmp_path, monkeypatch):
    def offline(*arguments, revision):
        raise ConnectionError

    monkeypatch.setattr(pretrained, "hf_hub_download", offline)
    message = refusal(
        "fit", "--config", "emdd/main", "--data.path", root / "cohort", "--cache", tmp_path, "--out", tmp_path / "s"
    )
    assert "Download model.safetensors" in message
    assert not list(tmp_path.rglob("epochs.npy"))
