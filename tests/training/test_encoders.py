import errno
import os
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
import torch
from braindecode.models import EEGPT, CBraMod, Labram
from lightning.pytorch import Trainer
from safetensors.torch import save_file

from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.evaluation.metrics import headline
from eegdx.learning import FitContext, Learner
from eegdx.models import pretrained
from eegdx.models.pretrained import load_strictly, weights_digest
from eegdx.training import (
    EpochDataModule,
    FineTuningLearner,
    FusionModule,
    PretrainedCBraMod,
    PretrainedEEGPT,
    PretrainedEncoder,
    PretrainedLaBraM,
    RandomEEGPT,
)
from tests.datasets import make_dataset, make_signal
from tests.fusion import small_fusion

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
    def offline(*arguments):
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
    def full(*arguments):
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


def test_a_frozen_encoder_embeds_at_the_trainers_precision_and_keeps_to_it(tiny, tmp_path):
    encoder, train, validation, test = tiny
    learner, [recording] = small_fusion(encoder=encoder, k=0), test.recordings[test.subjects[0]]
    learner.prepare(recording, test.signal, {"precision": "bf16-mixed"})
    model = learner.fit(train, validation, FitContext(seed=0, trainer={"precision": "bf16-mixed"}))
    model.save(tmp_path)
    np.testing.assert_array_equal(learner.load(tmp_path).predict(test).outputs, model.predict(test).outputs)
    [half] = map(np.load, recording.folder.glob("embeddings-*.npy"))
    assert 1e-4 < np.abs(half - encoder.frozen(test.signal)(torch.tensor(recording.epochs())).numpy()).max() < 0.1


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
