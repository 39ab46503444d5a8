import errno
import json
import os
import re
from argparse import Namespace
from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from braindecode.models import EEGPT, CBraMod, Labram
from braindecode.models.eegpt import EEGPT_CHANNELS
from lightning.pytorch import Trainer
from safetensors.torch import save_file

from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.evaluation.metrics import headline
from eegdx.learning import FitContext, Learner
from eegdx.learning.importance import Gradients
from eegdx.models import pretrained
from eegdx.models.pretrained import load_strictly, weights_digest
from eegdx.study.engine import spreading
from eegdx.study.engine.executors import Executor
from eegdx.training import (
    EpochDataModule,
    EpochModule,
    FineTuningLearner,
    FusionLearner,
    FusionModule,
    PretrainedCBraMod,
    PretrainedEEGPT,
    PretrainedEncoder,
    PretrainedLaBraM,
    RandomEEGPT,
    trained,
)
from eegdx.training.batches import epochs
from eegdx.training.settings import Speed
from tests.datasets import EIGHT, make_dataset, make_signal
from tests.fusion import small_fusion
from tests.gpus import gpus
from tests.layouts import write_table
from tests.networks import callback, notes
from tests.running import refusal, succeed

__all__ = ["gpus"]
pytestmark = pytest.mark.filterwarnings("ignore")
read_weights = partial(pretrained.read_weights, name="EEGPT", part="target_encoder")
OLD, MODERN = ("Fp1", "T3", "T4", "T5", "T6"), ("FP1", "T7", "T8", "P7", "P8")


@pytest.fixture(scope="module")
def reference():
    torch.manual_seed(0)
    options = {"chan_proj_type": "none", "patch_stride": 64, "return_encoder_output": True}
    return EEGPT(n_outputs=1, chs_info=[{"ch_name": n} for n in MODERN], n_times=128, sfreq=256, **options).eval()


@pytest.fixture(scope="module")
def hub_file(reference, tmp_path_factory):
    path = tmp_path_factory.mktemp("eegpt") / "model.safetensors"
    save_file(reference.state_dict(), path)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def encoder(hub_file):
    return PretrainedEEGPT(weights=hub_file).frozen(make_signal(OLD, 256.0, 128))


def test_old_names_and_microvolts_give_braindecodes_embedding_of_modern_names_and_millivolts(encoder, reference):
    microvolts = 30 * torch.randn(2, 5, 128)
    referenced = microvolts - microvolts.mean(dim=1, keepdim=True)
    with torch.no_grad():
        expected, unscaled = (reference(x).mean(dim=(1, 2)) for x in (referenced / 1000, referenced))
    assert expected.shape == (2, 512)
    torch.testing.assert_close(encoder(microvolts), expected)
    assert not torch.allclose(unscaled, expected, atol=0.1)


def test_the_authors_checkpoint_gives_the_same_weights_and_runs_no_code(reference, hub_file, tmp_path):
    class Effect:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "ran"),)

    # Schedules of older torch versions pickle a bound method, and with it themselves and their optimiser.
    schedule = torch.optim.lr_scheduler.OneCycleLR(torch.optim.AdamW(torch.nn.Linear(1, 1).parameters()), 0.1, 10)
    state = {**reference.state_dict(), "encoder.norm.weight": torch.zeros(512), "predictor.x": torch.zeros(1)}
    torch.save({"state_dict": state, "lr_schedulers": [{"anneal": schedule.get_lr}]}, tmp_path / "large4E.ckpt")
    assert weights_digest(read_weights(tmp_path / "large4E.ckpt")) == weights_digest(read_weights(hub_file))

    torch.save({"state_dict": {}, "extra": Effect()}, tmp_path / "large4E.ckpt")
    with pytest.raises(UserError):
        read_weights(tmp_path / "large4E.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["weights.safetensors", "weights.ckpt"])
def test_a_file_of_something_else_is_refused(name, tmp_path):
    path = tmp_path / name
    (save_file if path.suffix == ".safetensors" else torch.save)({"conv.weight": torch.zeros(300)}, path)
    with pytest.raises(UserError, match="holds no EEGPT encoder"):
        read_weights(path)
    for content in (path.read_bytes()[:200], b"<html>Sign in</html>", b""):
        path.write_bytes(content)
        with pytest.raises(UserError, match="not a weights file"):
            read_weights(path)


def test_weights_that_do_not_fit_are_refused(hub_file, reference):
    weights = read_weights(hub_file) | {"extra": torch.zeros(1), "summary_token": torch.zeros(1, 1, 512)}
    weights["norm.bias"] = torch.full((512,), torch.nan)
    del weights["norm.weight"]
    with pytest.raises(UserError, match=r"1 missing.*1 unexpected.*1 of the wrong shape.*1 not finite"):
        load_strictly(reference.target_encoder, weights, "EEGPT")


@pytest.mark.parametrize(
    ("signal", "message"),
    [((("Cz", "E12"), 128, 256.0), "no electrode E12"), ((OLD, 128, 250.0), "250 Hz"), ((OLD, 100, 256.0), "0.25 s")],
)
def test_a_signal_unlike_the_pretraining_is_refused(signal, message):
    with pytest.raises(UserError, match=message):
        RandomEEGPT().frozen(replace(make_signal(), ch_names=signal[0], n_times=signal[1], sfreq=signal[2]))


def test_weights_that_cannot_be_had_say_how_to_get_them(monkeypatch, tmp_path):
    def offline(*arguments, revision):
        raise ConnectionError

    monkeypatch.setattr(pretrained, "hf_hub_download", offline)
    for path in (None, tmp_path / "absent.ckpt"):
        with pytest.raises(UserError, match=r"Download model\.safetensors"):
            PretrainedEEGPT(weights=path).identity()


def test_labram_and_cbramod_give_braindecodes_embeddings_of_hundreds_of_microvolts(tmp_path):
    """LaBraM's file is for 15 s and all its electrodes, and has a head."""
    torch.manual_seed(0)
    signal, microvolts = make_signal(OLD, 200.0, 400), 30 * torch.randn(2, 5, 400)
    whole, short = (Labram(n_outputs=3, n_chans=128, n_times=n).eval() for n in (3000, 400))
    short.load_state_dict(whole.state_dict() | {"temporal_embedding": whole.temporal_embedding[:, :3]})
    cbramod = CBraMod(n_outputs=3, n_chans=22, n_times=200).eval()
    unprojected = cbramod.encoder(cbramod.patch_embedding(cbramod.rearrange(microvolts / 100), None))
    expected = {
        PretrainedLaBraM: (
            whole,
            short(microvolts / 100, ch_names=list(OLD), return_features=True)["features"].mean(1),
        ),
        PretrainedCBraMod: (cbramod, unprojected.mean((1, 2))),
    }
    for kind, (stock, embeddings) in expected.items():
        save_file(state := stock.state_dict(), path := tmp_path / f"{kind.name}.safetensors")
        torch.testing.assert_close(kind(weights=path).frozen(signal)(microvolts), embeddings)
        save_file({f"student.{name}": tensor for name, tensor in state.items()}, path)
        with pytest.raises(UserError, match=r"missing.*unexpected"):
            kind(weights=path).frozen(signal)
    with pytest.raises(UserError, match="LaBraM knows no electrode E12"):
        PretrainedLaBraM().channel_names(["Cz", "E12"])


def test_the_checkpoint_of_labrams_authors_gives_the_weights_of_the_hubs_file(tmp_path):
    """It is laid out as their NeuralTransformerForMEM saves it, with their schedule's rate as a NumPy number."""
    stock = Labram(n_outputs=0, n_chans=128, n_times=3000, num_layers=2).state_dict()
    save_file(stock, hub := tmp_path / "model.safetensors")
    model = {f"student.{name}": torch.ones(2) for name in ("mask_token", "lm_head.weight", "lm_head.bias")}
    model |= {name: torch.ones(2) for name in ("lm_head.weight", "projection_head.0.bias")}
    whole_names = {"position_embedding": "pos_embed", "temporal_embedding": "time_embed"}
    for name, tensor in stock.items():
        theirs = name.replace("temporal_conv.", "").replace("mlp.0", "mlp.fc1").replace("mlp.2", "mlp.fc2")
        model[f"student.{whole_names.get(name, theirs)}"] = tensor
    assert {"student.patch_embed.conv1.weight", "student.blocks.1.mlp.fc2.bias"} < set(model)
    rest = {"optimizer": {"param_groups": [{"lr": np.float64(1e-5)}]}, "epoch": 49, "args": Namespace(lr=5e-4)}
    torch.save({"model": model, **rest}, authors := tmp_path / "labram-base.pth")
    torch.testing.assert_close(PretrainedLaBraM(weights=authors).read(), dict(stock), rtol=0, atol=0)
    assert PretrainedLaBraM(weights=authors).identity() == PretrainedLaBraM(weights=hub).identity()


@pytest.mark.parametrize(("band", "is_warned"), [((1.0, 45.0), True), ((0.1, 75.0), False)])
def test_a_band_unlike_labrams_pretraining_is_named(band, is_warned, monkeypatch, caplog):
    monkeypatch.setattr(PretrainedLaBraM, "frozen", Mock())
    PretrainedLaBraM().check(Mock(signal=replace(make_signal(), band=band)), {})
    assert ("hold 1 to 45 Hz, and LaBraM was pretrained on 0.1 to 75 Hz" in caplog.text) == is_warned


def test_a_frozen_eegpt_refuses_the_electrodes_that_its_pretraining_lacked():
    """These are `use_channels_names` in its authors' prepare_pretrain_dataset.py."""
    names = ["FP1", "FPZ", "FP2", "AF3", "AF4", "FT7", "FT8", "T7", "T8", "TP7", "TP8", "F7", "F8", "P7", "P8"]
    names += [row + place for row in ("F", "FC", "C", "CP", "P") for place in "531Z246"]
    names += ["PO7", "PO3", "POZ", "PO4", "PO8", "O1", "OZ", "O2"]
    assert len(set(names)) == 58
    assert set(EEGPT_CHANNELS) - set(names) == set(PretrainedEEGPT.untrained)
    PretrainedEEGPT().check_frozen(replace(make_signal(), ch_names=tuple(names)))
    data = Mock(signal=replace(make_signal(), ch_names=("Cz", "AF7", "PO6")))
    with pytest.raises(UserError, match="pretrained without AF7, PO6"):
        FusionLearner(k=0).check(data, {})
    with pytest.raises(UserError, match="pretrained without AF7, PO6"):
        FusionModule().learn(data, "32-true")
    assert PretrainedEEGPT().channel_names(["AF7"]) == ["AF7"], "Fine-tuning and stored models still take them."


@pytest.mark.parametrize("kind", [PretrainedEEGPT, PretrainedLaBraM, PretrainedCBraMod])
def test_the_hub_is_asked_for_one_commit(kind, monkeypatch):
    monkeypatch.setattr(pretrained, "hf_hub_download", download := Mock(side_effect=ConnectionError))
    with pytest.raises(UserError) as raised:
        kind().identity()
    revision = download.call_args.kwargs["revision"]
    assert re.fullmatch("[0-9a-f]{40}", revision)
    assert f"{kind.repository}/tree/{revision}" in str(raised.value)


def test_cbramod_with_and_without_its_projection_share_neither_embeddings_nor_heads(tmp_path):
    torch.manual_seed(0)
    stock, signal = CBraMod(n_outputs=3, n_chans=22, n_times=200).eval(), make_signal(sfreq=200.0, n_times=200)
    save_file(stock.state_dict(), path := tmp_path / "cbramod.safetensors")
    [[recording], *_] = make_dataset(tmp_path, n_subjects=2, signal=signal).recordings.values()
    projected, plain = PretrainedCBraMod(weights=path, proj_out=True), PretrainedCBraMod(weights=path)
    first, second = (e.embeddings(recording, signal, np.arange(2), "cpu", "32-true") for e in (projected, plain))
    expected = stock(torch.tensor(recording.epochs()[:2]) / 100, return_features=True)["features"].mean((1, 2))
    torch.testing.assert_close(torch.tensor(first), expected)
    torch.testing.assert_close(stock.proj_out(torch.tensor(second)), expected)
    released = weights_digest(pretrained.read_weights(path, "CBraMod"))
    projected.require_identity(released)
    with pytest.raises(UserError, match="`proj_out` to true"):
        plain.require_identity(released)


def test_a_full_disk_is_not_taken_for_an_unreachable_hub(monkeypatch):
    def full(*arguments, revision):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pretrained, "hf_hub_download", full)
    with pytest.raises(OSError, match="No space"):
        PretrainedEEGPT().identity()


class Power(torch.nn.Conv1d):
    def forward(self, x):
        Power.seen = x.detach()
        return super().forward(x).square().mean(2).log()


@dataclass(frozen=True, kw_only=True)
class Tiny(PretrainedEncoder):
    name, sfreq, microvolts_per_unit = "Tiny", 100.0, 4.0

    def network(self, ch_names, n_times):
        return Power(len(ch_names), 12, 9)


@pytest.fixture
def tiny(tmp_path):
    torch.manual_seed(0)
    save_file(Power(8, 12, 9).state_dict(), tmp_path / "tiny.safetensors")
    data = make_dataset(tmp_path, n_subjects=26, effect=2)
    roles = [data.select(data.subjects[rows]) for rows in (slice(16), slice(16, 20), slice(20, None))]
    return Tiny(weights=tmp_path / "tiny.safetensors"), *roles


def test_an_encoder_of_ones_own_is_fine_tuned_at_its_own_rate_and_sees_no_z_scores(tiny, tmp_path):
    encoder, train, validation, test = tiny
    start = encoder.frozen(train.signal).network.weight
    for rate in (1e-5, 1e-3):
        learner = FineTuningLearner(
            encoder=encoder, encoder_learning_rate=rate, batch_size=32, learning_rate=0.01, patience=None
        )
        model = learner.fit(train, validation, FitContext(seed=0, trainer={"max_epochs": 4}))
        assert rate < (model.network.encoder.network.weight - start).abs().max() < 16 * rate, "Adam takes 16 steps."
        assert Power.seen.std() > 2 or not Power.seen.any()
    made = model.predict(test)
    np.testing.assert_array_equal(Power.seen, test.recordings[test.subjects[-1]][0].epochs() / 4)
    assert headline(made, test.labels, test.target) == 1
    assert describe(parse(Learner, describe(learner))) == describe(learner)
    assert learner.inputs() == {"Tiny's weights": encoder.identity()}
    model.save(tmp_path)
    encoder.weights.unlink()
    np.testing.assert_array_equal(learner.load(tmp_path).predict(test).outputs, made.outputs)


@pytest.fixture
def tuning(tiny, tmp_path, no_report):
    """The command that fine-tunes in the first fold, less its `out`."""
    cohort = write_table(tmp_path / "cohort", subjects=18, channels=EIGHT, conditions=("eyes_closed",))
    encoder = {"class_path": f"{__name__}.Tiny", "init_args": {"weights": str(tiny[0].weights)}}
    model = {"class_path": "eegdx.training.FineTuningLearner", "init_args": {"encoder": encoder}}
    options = {"data.path": cohort, "cache": tmp_path / "cache", "cleaning.sfreq": 100, "workers": 1, "fold": 0}
    options |= {"split.folds": 3, "models.tuned": json.dumps(model), "trainer.max_epochs": 2}
    return ["fit", *(part for name, value in options.items() for part in (f"--{name}", value))]


@pytest.mark.slow
def test_a_finished_fine_tuning_keeps_a_checkpoint_that_loads_and_is_never_resumed(tuning, tmp_path):
    succeed(*tuning, "--out", study := tmp_path / "study")
    fold = study / "folds/tuned/0"
    assert (fold / "last.ckpt").stat().st_size < 1.3 * (fold / "network.pt").stat().st_size
    assert EpochModule.load_from_checkpoint(fold / "last.ckpt").network.encoder.network.weight.shape == (12, 8, 9)
    assert "holds weights alone" in refusal(*tuning, "--out", tmp_path / "other", "--ckpt_path", fold / "last.ckpt")
    assert "laid out for the shorter fit" in refusal(*tuning, "--out", study, "--trainer.max_epochs", 3)
    outputs = dict(np.load(fold / "predictions.npz"))
    (fold / "predictions.npz").unlink()
    succeed(*tuning, "--out", study)
    np.testing.assert_equal(dict(np.load(fold / "predictions.npz")), outputs)


@pytest.mark.slow
def test_a_fine_tuning_whose_schedule_can_go_on_keeps_its_whole_checkpoint(tuning, tmp_path):
    command = [*tuning, "--out", tmp_path / "study", "--models.tuned.lr_scheduler", "null"]
    succeed(*command)
    note = json.dumps(callback("Note", path=str(tmp_path / "notes")))
    succeed(*command, "--trainer.max_epochs", 3, "--trainer.callbacks", note)
    assert [note["epoch"] for note in notes(tmp_path / "notes") if "epoch" in note] == [2]


@pytest.mark.slow
def test_a_study_hands_a_frozen_encoders_tasks_to_workers_though_it_has_two_devices(
    tuning, tiny, tmp_path, monkeypatch
):
    kept_here, run = {}, Executor.__call__

    def noting(executor, tasks, description, *more, **options):
        kept_here[description] = options.get("here")
        return run(executor, tasks, description, *more, **options)

    monkeypatch.setattr(Executor, "__call__", noting)
    frozen = json.dumps(describe(FusionLearner(encoder=tiny[0], k=0)))
    models = ["--models.tuned", "null", "--models.frozen", frozen]
    succeed(*tuning, *models, "--trainer.devices", 2, "--trainer.accelerator", "cpu", "--out", tmp_path / "study")
    assert (kept_here["Embeddings"], kept_here["Training frozen"]) == (False, False)


def test_a_frozen_encoder_embeds_at_the_trainers_precision_and_keeps_to_it(tiny, tmp_path):
    encoder, train, validation, test = tiny
    learner, [recording] = small_fusion(encoder=encoder, k=0), test.recordings[test.subjects[0]]
    learner.prepare(recording, test.signal, {"precision": "bf16-mixed"})
    model = learner.fit(train, validation, FitContext(seed=0, trainer={"precision": "bf16-mixed"}))
    model.save(tmp_path)
    np.testing.assert_array_equal(learner.load(tmp_path).predict(test).outputs, model.predict(test).outputs)
    [half] = map(np.load, recording.folder.glob("embeddings-*.npy"))
    assert 1e-4 < np.abs(half - encoder.frozen(test.signal)(torch.tensor(recording.epochs())).numpy()).max() < 0.1


def test_a_frozen_encoder_runs_on_its_own_device_or_where_that_is_missing_on_the_heads(tiny, gpus, monkeypatch):
    encoder, train, validation, test = tiny
    learner = small_fusion(encoder=encoder, k=0, trainer={"max_epochs": 1, "accelerator": "cpu"})
    learner.fit(train, validation, FitContext(seed=0)).save(encoder.weights.parent)
    model = replace(learner, encoder=replace(encoder, device="cuda:1")).load(encoder.weights.parent)
    for count, expected, subject in ((2, "cuda:1", 0), (1, "cpu", 1)):
        gpus(count)
        visits = []

        def visit(network, device, visits=visits):
            visits.append(str(device))
            return torch.no_grad()

        for module in (epochs, trained):
            monkeypatch.setattr(module, "visiting", visit)
        model.predict(person := test.select([test.subjects[subject]]))
        model.channel_importance(person, Gradients(epochs_per_subject=1, tolerance=0.5))
        assert visits == ["cpu", expected, expected], "The head predicts from embeddings, and both are attributed."


@pytest.mark.parametrize(
    ("device", "trainer", "expected"),
    [(None, {}, (8, False)), (None, {"devices": 4}, (8, True)), ("cuda:1", {}, (2, True))],
)
def test_a_frozen_encoders_folds_share_the_gpus_that_are_named(device, trainer, expected, gpus, monkeypatch):
    gpus(4)
    monkeypatch.setattr(spreading, "may_have_gpu", lambda: True)
    learner = FusionLearner(encoder=PretrainedEEGPT(device=device))
    assert spreading.spread([learner], trainer) == expected
    assert not spreading.spans_devices(learner, trainer)
    assert spreading.spans_devices(small_fusion(), trainer) == bool(trainer), "An encoder that trains uses DDP."


@pytest.mark.slow
def test_compiling_takes_in_the_encoder_and_changes_no_result(tiny):
    encoder, train, validation, test = tiny
    operations = []

    def note(graph, inputs):
        operations.extend(str(node.target) for node in graph.graph.nodes)
        return graph.forward

    torch._dynamo.register_backend(note, name="note")
    context = FitContext(seed=0, trainer={"max_epochs": 1})
    plain, compiled = (
        FineTuningLearner(encoder=encoder, speed=speed).fit(train, validation, context).predict(test).outputs
        for speed in (Speed(), Speed(compile={"backend": "note"}))
    )
    assert any("conv1d" in operation for operation in operations), "Only the encoder has a convolution."
    assert any("linear" in operation for operation in operations), "The head is an nn.Sequential."
    np.testing.assert_allclose(compiled, plain, atol=1e-5)


def test_a_fusion_checkpoint_holds_the_digest_of_pretrained_weights_in_their_place(tiny, tmp_path):
    encoder, *roles = tiny
    fold, module = EpochDataModule(*roles), FusionModule(encoder, k=2)
    trainer = Trainer(max_epochs=1, accelerator="cpu", logger=False, default_root_dir=tmp_path)
    trainer.fit(module, fold)
    assert not any(layer.training for layer in module.train().encoder.modules())
    path = trainer.checkpoint_callback.best_model_path
    assert not any(name.startswith("encoder.") for name in torch.load(path)["state_dict"])
    first, second = (
        fold.predictions(trainer.predict(m, fold)) for m in (module, FusionModule.load_from_checkpoint(path))
    )
    np.testing.assert_array_equal(first.outputs, second.outputs)
    save_file(Power(8, 12, 9).state_dict(), encoder.weights)
    with pytest.raises(UserError, match="was trained on Tiny with the weights"):
        FusionModule.load_from_checkpoint(path)
