"""Trials run under the variables that a sweep's agent sets, and with arguments as its own code spells them."""

import json
import sys

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import eegdx
from eegdx.core.config.layers import load_yaml
from eegdx.tabular import TabularLearner
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import ROOT, refusal, succeed
from tests.study.test_tracking import configured, logged, runs, tracked_table


@pytest.fixture
def agent(monkeypatch, tmp_path):
    """Sets the variables of one trial, and gives its arguments."""

    def forget_settings():
        if "wandb" in sys.modules:  # It reads the variables once.
            sys.modules["wandb"].teardown()

    def prepare(run, parameters):
        from wandb.sdk.launch.sweeps.utils import create_sweep_command_args
        from wandb.sdk.lib.config_util import save_config_file_from_dict

        forget_settings()
        chosen = {key: {"value": value} for key, value in parameters.items()}
        save_config_file_from_dict(path := str(tmp_path / "agent" / f"{run}.yaml"), chosen)
        for name, value in {"SWEEP_ID": "abc", "RUN_ID": run, "PROJECT": "tuning", "SWEEP_PARAM_PATH": path}.items():
            monkeypatch.setenv(f"WANDB_{name}", value)
        return create_sweep_command_args({"args": chosen})["args"]

    monkeypatch.chdir(tmp_path)
    yield prepare
    forget_settings()


def agents_run(folder):
    [(head, run)] = [(head, run) for head, run in runs(folder) if head.sweep_id]
    assert (head.run_id, head.sweep_id, head.project) == (folder.name, "abc", "tuning")
    return run


@pytest.mark.slow
def test_two_trials_of_the_example_each_get_a_folder_and_the_agents_run(agent, cohort, tmp_path):
    sweep = load_yaml((ROOT / "examples/sweep.yaml").read_text(), "The example")
    fixed = [*sweep["command"][1:-1], f"--data.path={cohort}", "--workers=1", "--trainer.max_epochs=1"]
    cached = []
    for name, end, bound in (("one", 0, "min"), ("two", -1, "max")):
        parameters = {
            key: of["values"][end] if "values" in of else of[bound] for key, of in sweep["parameters"].items()
        }
        printed = succeed(*fixed, "--analyses.confounds=null", *agent(name, parameters)).out
        folder = tmp_path / "checkpoints/eegnet/sweep-abc" / name
        run = agents_run(folder)
        numbers = {key for key, value in logged(run).items() if isinstance(value, float) and not key.startswith("_")}
        assert numbers == {sweep["metric"]["name"], "validation/balanced_accuracy"}
        assert configured(run).items() >= parameters.items()
        assert "chosen by its validation metric" in logged(run)["conclusion/text"]
        assert "auc" in set(tracked_table(folder, "metrics").metric)
        assert [head.display_name for head, _ in runs(folder) if head.run_id != name] == ["eegnet-fold-0"]
        assert str(tmp_path) not in str(runs(folder))
        cached.append({path: path.stat().st_mtime_ns for path in tmp_path.glob("checkpoints/_cache/**/*.npy")})
    assert cached[0] and cached[0] == cached[1]
    assert "epochs_per_subject: null" in (folder / "config.yaml").read_text()
    assert "At least 2 configurations" in printed


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_a_networks_metric_is_that_of_its_validation_subjects(agent, network, tmp_path):
    import torch

    succeed("fit", *network, "--split.validation_fraction=0.4", "--out=out", *agent("one", {"trainer.max_epochs": 1}))
    study, aucs = eegdx.load(tmp_path / "out/sweep-abc/one"), []
    for fold in range(3):
        module, subjects = study.module("eegnet", fold=fold), study.datamodule(fold).validation
        epochs = [torch.tensor(study.epochs(subject).get_data() * 1e6).float() for subject in subjects.subjects]
        aucs.append(roc_auc_score(subjects.labels, [module(x).softmax(1)[:, 1].mean().item() for x in epochs]))
    assert logged(agents_run(study.path))["validation/auc"] == pytest.approx(sum(aucs) / 3)


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_a_tabular_trial_is_ranked_without_the_folds_test_subjects(agent, trees, tmp_path, monkeypatch):
    from eegdx.study import sweeps

    seen, cross_validate = [], sweeps.cross_validate

    def watched(learner, data, folds, *rest):
        assert isinstance(learner, TabularLearner)
        seen.extend(subject for fold in folds for subject in fold.test)
        return cross_validate(learner, data, folds, *rest)

    monkeypatch.setattr(sweeps, "cross_validate", watched)
    succeed("fit", *trees, "--fold=1", "--out=out", *agent("one", {"seed": 3}))
    folder = tmp_path / "out/sweep-abc/one"
    splits = pd.read_csv(folder / "splits.csv").query("fold == 1")
    assert sorted(seen) == sorted(splits.subject[splits.role != "test"])
    assert logged(agents_run(folder))["validation/auc"] > 0.6


@pytest.mark.slow
def test_a_trial_stays_one_and_counts_for_a_study_beside_its_sweep(agent, trees, tmp_path, monkeypatch):
    succeed("fit", *trees, "--out=out", *agent("one", {"seed": 3}))
    monkeypatch.delenv("WANDB_SWEEP_ID")
    succeed("fit", "--config", "out/sweep-abc/one/config.yaml")
    conclusion = json.loads((tmp_path / "out/sweep-abc/one/conclusion.json").read_text())
    assert "are tested in another" in conclusion["text"]
    printed = succeed("fit", *trees, "--out=final").out
    assert "At least 2 configurations" in printed and "trial of a sweep" not in printed


def test_an_id_cannot_lead_out_of_the_folder(trees, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "abc")
    monkeypatch.setenv("WANDB_RUN_ID", "../other")
    assert "WANDB_RUN_ID" in refusal("fit", *trees)


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_each_trial_pretrains_its_own_weights_and_starts_from_them(agent, network, tmp_path):
    (archive := tmp_path / "archive").mkdir()
    table = write_table(archive, subjects=4, seconds=14, channels=EIGHT, conditions=("eyes_closed",), seed=11)
    pretrain = ["pretrain", "--config=starter/pretrain", f"--data.path={table}", "--workers=1", "--out=weights"]
    for name, rate in (("one", 0.01), ("two", 0.02)):
        succeed(*pretrain, "--trainer.max_epochs=1", *agent(name, {"models.eegnet.learning_rate": rate}))
        assert "train_loss" in logged(agents_run(tmp_path / "weights/sweep-abc" / name))
    succeed("fit", *network, "--trainer.max_epochs=1", "--models.eegnet.init_from=weights", "--fold=0", "--out=out")
    [copy] = tmp_path.glob("out/sweep-abc/two/starts/*/network.pt")
    one, two = ((tmp_path / "weights/sweep-abc" / name / "network.pt").read_bytes() for name in ("one", "two"))
    assert copy.read_bytes() == two != one
