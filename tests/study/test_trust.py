"""A study that one has received runs none of its own code, unless the user allows it."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import eegdx
from eegdx.core.config.components import import_class
from eegdx.core.config.layers import dump_yaml, load_yaml, merged
from eegdx.study.config import using_config
from tests.running import refusal, start, succeed

pytestmark = pytest.mark.usefixtures("no_report")

FOREIGN = "study.helper.Thing"
HELPER = """
from pathlib import Path
from sklearn.linear_model import LogisticRegression
Path("imported").touch()
class Thing(LogisticRegression):
    pass
"""
TABULAR = {"class_path": "eegdx.tabular.TabularLearner"}
GRID = {"class_path": "eegdx.learning.Tuned", "learner": TABULAR}
PLACES = {
    "learner": {"models.xgboost": {"class_path": FOREIGN}},
    "estimator": {"models.xgboost.estimator": FOREIGN},
    "list in one text": {"models.xgboost.steps": f"sklearn.decomposition.PCA, {FOREIGN}"},
    "argument": {"models.xgboost.estimator": {"class_path": "sklearn.svm.SVC", "kernel": {"class_path": FOREIGN}}},
    "callback": {"trainer.callbacks": [{"class_path": FOREIGN}]},
    "grid": {"models.tuned": GRID | {"grid": {"estimator": [FOREIGN]}}},
    "child": {"studies.other": {"models.xgboost.estimator": FOREIGN, "allow": ["study"]}},
    "own leave": {"models.xgboost.estimator": FOREIGN, "allow": ["study"], "allow+": "study"},
}


@pytest.fixture
def received(study, monkeypatch):
    """A study with a module in it, seen from the folder that holds it."""
    (study / "helper.py").write_text(HELPER)
    monkeypatch.chdir(study.parent)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield study
    for module in ("study", "study.helper"):
        sys.modules.pop(module, None)


@pytest.fixture
def importable(received):
    """As in a notebook, where the working directory is always searched."""
    sys.path.insert(0, str(received.parent))
    yield received
    assert not Path("imported").exists()


def edit(study, changes):
    config = study / "config.yaml"
    config.write_text(dump_yaml(merged([load_yaml(config.read_bytes(), "It"), changes])))
    return config


@pytest.mark.parametrize("place", PLACES)
def test_a_foreign_class_is_refused_wherever_it_is_named(place, importable):
    config = edit(importable, PLACES[place])
    assert "--allow study" in refusal("fit", "--config", config, "--redo", "xgboost")


@pytest.mark.parametrize("command", ["fit", "audit", "features"])
@pytest.mark.parametrize("options", [[], ["--print_config"]])
def test_every_command_refuses(command, options, importable):
    assert "--allow study" in refusal(command, "--config", edit(importable, PLACES["learner"]), *options)


def test_a_stored_config_is_known_however_it_is_reached(importable):
    config = edit(importable, PLACES["learner"])
    Path("mine.yaml").write_text("include: study/config.yaml")
    Path("link.yaml").symlink_to(config)
    child = shutil.copytree(importable, importable / "studies" / "child") / "config.yaml"
    for source in ("mine.yaml", "link.yaml", child):
        assert "--allow study" in refusal("fit", "--config", source, "--print_config")
    (importable / "more.yaml").write_text(config.read_text() + "allow: [study]\n")
    config.write_text("include: more.yaml")
    for function in (eegdx.fit, eegdx.audit):
        with pytest.raises(eegdx.UserError, match="--allow study"):
            function(config)


def test_finished_models_that_a_new_config_takes_over_need_leave_too(received, small):
    succeed("fit", *small, "--models.own", json.dumps(TABULAR | {"estimator": FOREIGN}), "--out", received)
    adding = ["fit", *small, "--models.more", json.dumps(TABULAR), "--out", received]
    assert "--allow study" in refusal(*adding)
    succeed(*adding, "--allow", "study")


def test_an_exports_config_imports_nothing(importable, cohort):
    succeed("export", importable, "model", "--fold", 0)
    shutil.rmtree("model/.eegdx-written")
    content = json.loads(Path("model/model.json").read_text())
    content["config"] = merged([content["config"], {"models.xgboost": GRID | {"grid": {"class_path": [FOREIGN]}}}])
    Path("model/model.json").write_text(json.dumps(content))
    assert "--allow study" in refusal("predict", "model", cohort)
    assert "--allow study" in refusal("evaluate", "model", cohort, "--workers", 1)


def test_leave_or_the_users_own_config_loads_a_class_from_the_working_directory(received):
    config = edit(received, PLACES["estimator"])
    show = ["fit", "--config", config, "--print_config"]
    assert FOREIGN not in succeed(*show, "--models.xgboost", "null").out
    assert str(received.parent) not in sys.path
    assert FOREIGN in succeed(*show, "--models.xgboost.estimator", FOREIGN).out
    assert FOREIGN in succeed(*show, "--allow", "study", "--allow", "another").out
    succeed("fit", "--config", config, "--allow", "study", "--redo", "xgboost")
    assert Path("imported").exists()


def test_lightnings_own_callbacks_need_no_leave(received):
    config = edit(received, {"trainer.callbacks": [{"class_path": "lightning.pytorch.callbacks.Timer"}]})
    assert "Timer" in succeed("fit", "--config", config, "--print_config").out


@pytest.mark.parametrize(
    "section", [{"trainer": {"logger": "WandbLogger"}}, {"studies": {"child": {"trainer.logger": "WandbLogger"}}}]
)
def test_a_stored_logger_needs_leave_under_its_short_name_too(section, received):
    config = received / "config.yaml"
    config.write_text(dump_yaml(load_yaml(config.read_bytes(), "It") | section))
    with using_config([config]), pytest.raises(eegdx.UserError, match="--allow lightning"):
        import_class("lightning.pytorch.loggers.WandbLogger")


def test_a_stored_cluster_needs_leave(received):
    config = edit(received, {"cluster.slurm": {"job_script_prologue": ["touch imported"]}})
    show = ["fit", "--config", config, "--print_config"]
    assert "--allow cluster.slurm" in refusal(*show)
    assert "touch" in succeed(*show, "--allow", "cluster.slurm").out
    assert "touch" not in succeed(*show, "--cluster.slurm", "null").out


def test_a_stored_language_model_needs_leave(received):
    address = "http://127.0.0.1:9/v1"
    narrator = {"class_path": "eegdx.analyses.narration.ServedLanguageModel", "url": address, "model": "any"}
    analysis = {"class_path": "eegdx.analyses.evidence.Explanations", "narrator": narrator}
    config = edit(received, {"analyses.texts": analysis})
    assert f"--allow {address}" in refusal("fit", "--config", config)


def test_workers_keep_the_limits(importable):
    from eegdx.study.config import using_config
    from eegdx.study.engine.cluster import ClusterSettings
    from eegdx.study.engine.executors import Executor

    config = edit(importable, {"trainer.anything": FOREIGN})
    refused = pytest.raises(eegdx.UserError, match="--allow study")
    with using_config([config]), Executor(2, 1, ClusterSettings()) as run, refused:
        run([partial(import_class, FOREIGN)] * 2, "Importing")


@pytest.mark.slow
def test_no_process_imports_a_library_from_the_working_directory(study):
    for name in ("loky", "cloudpickle", "multiprocessing", "cupy", "polars", "pyarrow"):
        (study / f"{name}.py").write_text("open('imported', 'w').close()\nraise ImportError")
    options = ["--config", "config.yaml", "--redo", "xgboost", "--workers", 2]
    process = start("fit", *options, cwd=study, stderr=subprocess.PIPE, text=True)
    _, errors = process.communicate()
    assert (process.returncode, (study / "imported").exists()) == (0, False), errors
