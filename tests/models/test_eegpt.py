import os

import pytest
import torch
from braindecode.models import EEGPT
from safetensors.torch import save_file

from eegdx.core.errors import UserError
from eegdx.models import eegpt_weights
from eegdx.models.eegpt import FrozenEEGPT
from eegdx.models.eegpt_weights import find_weights, read_weights, weights_digest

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
    return FrozenEEGPT(OLD, 128, 256.0, read_weights(hub_file))


def test_old_names_and_microvolts_give_braindecodes_embedding_of_modern_names_and_millivolts(encoder, reference):
    microvolts = 30 * torch.randn(2, 5, 128)
    referenced = microvolts - microvolts.mean(dim=1, keepdim=True)
    with torch.no_grad():
        expected, unscaled = (reference(x).mean(dim=(1, 2)) for x in (referenced / 1000, referenced))
    assert expected.shape == (2, 512)
    torch.testing.assert_close(encoder(microvolts), expected)
    assert not torch.allclose(unscaled, expected, atol=0.1)


def test_the_encoder_stays_frozen_and_in_eval_mode(encoder):
    torch.nn.Sequential(encoder).train()
    assert not any(module.training for module in encoder.modules())
    assert not any(parameter.requires_grad for parameter in encoder.parameters())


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


def test_weights_that_do_not_fit_are_refused(hub_file):
    weights = read_weights(hub_file) | {"extra": torch.zeros(1), "summary_token": torch.zeros(1, 1, 512)}
    weights["norm.bias"] = torch.full((512,), torch.nan)
    del weights["norm.weight"]
    with pytest.raises(UserError, match=r"1 missing.*1 unexpected.*1 of the wrong shape.*1 not finite"):
        FrozenEEGPT(OLD, 128, 256.0, weights)


@pytest.mark.parametrize(
    ("signal", "message"),
    [((("Cz", "E12"), 128, 256.0), "no electrode E12"), ((OLD, 128, 250.0), "250 Hz"), ((OLD, 100, 256.0), "0.25 s")],
)
def test_a_signal_unlike_the_pretraining_is_refused(signal, message):
    with pytest.raises(UserError, match=message):
        FrozenEEGPT(*signal, 0)


def test_weights_that_cannot_be_had_say_how_to_get_them(monkeypatch, tmp_path):
    def offline(*arguments):
        raise ConnectionError

    monkeypatch.setattr(eegpt_weights, "hf_hub_download", offline)
    for path in (None, tmp_path / "absent.ckpt"):
        with pytest.raises(UserError, match=r"Download model\.safetensors"):
            find_weights(path)
