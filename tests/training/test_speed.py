"""Every path that is meant for GPUs trains, on the CPU, the model that the plain path trains."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from torch.testing import assert_close

from eegdx.core.components import Component
from eegdx.data.target import Target
from eegdx.training import Speed
from tests.datasets import BINARY, make_dataset
from tests.networks import SMALL, Killed, callback, fit, job_of, notes, small_learner

# In float32, Adam blows up the rounding errors in gradients that should be zero.
EXACT = {"max_epochs": 3, "precision": "64-true"}
CONFORMER = Component("eegdx.models.CompactConformer", {"F1": 4, "num_layers": 1, "patch_length": 25})
STACKED = Speed(folds_at_once=3)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"))


def assert_equivalent(first, second, data, tolerance=1e-5):
    assert_close(first.predict(data).epoch_outputs, second.predict(data).epoch_outputs, rtol=0, atol=tolerance)


def unlike_jobs(data, folder, trainer):
    """Folds of different sizes. One has no validation subjects, and one has labels that make it stop early."""
    misleading = data.relabelled(data.labels.where(np.arange(len(data)) < 12, data.labels.to_numpy()[::-1]))
    shapes = [(data, 20, 4), (misleading, 12, 6), (data.select(data.subjects[::-1]), 7, 0)]
    return [job_of(*shape, seed=seed, folder=folder / str(seed), trainer=trainer) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("speed", [Speed(data_on_device=True), Speed(fused_optimizer=False)])
def test_data_on_the_device_and_the_fused_optimiser(speed, data):
    plain, fast = (fit(small_learner(speed=choice), data, trainer=EXACT) for choice in (Speed(), speed))
    assert_equivalent(plain, fast, data)


@pytest.mark.parametrize(("network", "speed"), [(SMALL, Speed()), (CONFORMER, Speed()), (CONFORMER, STACKED)])
def test_bf16_learns_what_float32_learns(network, speed, data):
    jobs = [job_of(data, trainer={"max_epochs": 5, "precision": precision}) for precision in ("auto", "bf16-mixed")]
    full, half = (next(small_learner(network=network, speed=speed).fit_many([job])).predict(data).score for job in jobs)
    assert np.abs(full - half).max() < 0.05
    assert np.array_equal(full, half) == (network == SMALL), "on a CPU, only EEGNet stays in float32"
    assert roc_auc_score(data.labels, half) == 1


@pytest.mark.parametrize(
    ("network", "target"),
    [
        (SMALL, BINARY),
        (Component("eegdx.models.CNN1D", {"base_filters": 2}), Target("age", "regression")),
        (CONFORMER, BINARY),
    ],
    ids=["eegnet", "cnn", "conformer"],
)
def test_stacked_folds_end_as_they_would_alone(network, target, tmp_path):
    data = make_dataset(tmp_path, target=target)
    learner = small_learner(network=network, patience=1)
    trainer = EXACT | {"max_epochs": 4, "gradient_clip_val": 0.5}
    alone = learner.fit_many(unlike_jobs(data, tmp_path / "alone", trainer))
    stacked = replace(learner, speed=replace(STACKED, data_on_device=True))
    together = stacked.fit_many(unlike_jobs(data, tmp_path / "stacked", trainer))
    lengths = set()
    for fold, models in enumerate(zip(alone, together, strict=True)):
        assert_equivalent(*models, data)
        histories = [pd.read_csv(tmp_path / way / str(fold) / "history.csv") for way in ("alone", "stacked")]
        pd.testing.assert_frame_equal(*histories, atol=1e-5)
        lengths.add(len(histories[0]))
    assert len(lengths) > 1 or network != SMALL


def test_stacked_folds_resume_from_different_passes(data, tmp_path):
    def kill(row):
        if row["epoch"] == 1:
            raise Killed

    learner, rows = small_learner(speed=STACKED, patience=None), []
    whole = learner.fit_many(unlike_jobs(data, tmp_path / "whole", EXACT))
    first, second, third = unlike_jobs(data, tmp_path / "killed", EXACT)
    with pytest.raises(Killed):
        learner.fit_many([first, replace(second, context=replace(second.context, log=kill)), third])
    resumed = learner.fit_many([replace(first, context=replace(first.context, log=rows.append)), second, third])
    assert [row["epoch"] for row in rows] == [2]
    for models in zip(whole, resumed, strict=True):
        assert_equivalent(*models, data)


@pytest.mark.slow
@pytest.mark.parametrize("folds_at_once", [1, 2])
def test_a_compiled_step_is_the_plain_one(folds_at_once, data):
    """This backend traces forward and backward as the default one does, and needs no C++ compiler."""
    network = Component(SMALL.class_path, SMALL.init_args | {"drop_prob": 0.0})
    speed = Speed(folds_at_once=folds_at_once, compile={"backend": "aot_eager", "fullgraph": True})
    jobs = [job_of(data, seed=seed, trainer=EXACT) for seed in range(folds_at_once)]
    plain, fast = (small_learner(network=network, speed=choice).fit_many(jobs) for choice in (Speed(), speed))
    for models in zip(plain, fast, strict=True):
        assert_equivalent(*models, data)


@pytest.mark.slow
def test_two_ranks_take_the_steps_of_one_process_and_resume(tmp_path):
    """The network has no batch norm or dropout, which are per rank. The odd number of epochs makes ranks repeat one."""
    data = make_dataset(tmp_path, n_epochs=7)
    learner, rows = small_learner(network=Component("tests.networks.LogPower"), patience=None), []
    single = fit(learner, data, n_validation=5, trainer=EXACT)
    context = {"n_validation": 5, "folder": tmp_path / "fold", "log": rows.append}
    ddp = EXACT | {"accelerator": "cpu", "devices": 2}
    with pytest.raises(RuntimeError, match="DDP rank"):
        fit(learner, data, trainer=ddp | {"callbacks": callback("Kill", number=1, by="SIGKILL")}, **context)
    model = fit(learner, data, trainer=ddp | {"callbacks": callback("Note", path=str(tmp_path / "notes"))}, **context)

    assert sorted((note["rank"], note["epoch"]) for note in notes(tmp_path / "notes")) == [
        (0, 1),
        (0, 2),
        (1, 1),
        (1, 2),
    ]
    assert [row["epoch"] for row in rows] == [0, 1, 2]
    assert sorted(path.name for path in (tmp_path / "fold").iterdir()) == ["history.csv", "last.ckpt"]
    assert_equivalent(model, single, data)
    validation = data.select(data.subjects[16:21])
    expected = log_loss(validation.labels, model.predict(validation).score, sample_weight=validation.training_weights())
    assert rows[-1]["validation_loss"] == pytest.approx(expected, rel=1e-5)
