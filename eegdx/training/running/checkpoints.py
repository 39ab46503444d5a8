"""Checkpoints. They are written atomically, hold no code, and can resume only the fit that wrote them."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from eegdx.core.config.records import record
from eegdx.core.errors import UserError
from eegdx.core.io.files import digest, replacing
from eegdx.core.io.ledger import verify
from eegdx.core.progress import log
from eegdx.training.batches.datamodules import EpochDataModule
from eegdx.training.settings import LAST, result_settings

_MUST_MATCH = {"subjects": "subjects", "seed": "seed", "learner": "settings"}
"""The parts of the identity that a user's checkpoint must share with the fit, and the words for them."""
_FIRST_SETTINGS = (
    "adversary amplitude_scaling augmentation batch_size channel_dropout class_path class_weighted confounds drop_prob "
    "encoder encoder_learning_rate epochs_per_recording epochs_per_subject features focal_gamma init_args k "
    "learning_rate monitor network noise patience rank_with_validation redraw_epochs seed strength time_shift trainer "
    "weight_decay weights width widths"
)
"""The settings that a checkpoint's digest of all settings covers."""


def save_tensors(content: Any, path: Path) -> None:
    # Given a path, torch reports a full disk as a RuntimeError about its zip writer.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with replacing(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_tensors(path: Path) -> Any:
    verify(path)
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, KeyError, IndexError, pickle.UnpicklingError) as error:
        raise UserError(f"{path} is missing, damaged, or holds more than tensors and plain data.") from error


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        save_tensors(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> Any:
        return load_tensors(Path(path))


def identify(settings: Mapping[str, Any], fold: EpochDataModule, arguments: Mapping[str, Any]) -> dict[str, str]:
    """Digests of all that decides the course of a fit."""
    subjects = [
        (
            data.subjects,
            data.labels.tolist(),
            None if data.weights is None else data.weights.tolist(),
            [recording.folder.name for subject in data.subjects for recording in data.recordings[subject]],
        )
        for data in (fold.train, fold.validation)
    ]
    # Under the default precision a fit goes on from its checkpoint on any device.
    trainer = {"precision": "32-true"} | result_settings(arguments)
    length = [trainer.pop(key) for key in ("max_epochs", "min_epochs")]
    settings = {**settings, "trainer": trainer}
    parts = {"subjects": subjects, "seed": fold.hparams["seed"], "learner": settings, "length": length}
    return {name: digest(part) for name, part in parts.items()}


def own_checkpoint(path: Path, identity: Mapping[str, str]) -> dict[str, Any] | None:
    """The checkpoint at `path`, if this same fit wrote it. Without one the fit starts again, with the same result."""
    try:
        checkpoint: dict[str, Any] = load_tensors(path)
    except UserError:
        return None
    if not {"identity", "optimizer_states"} <= set(checkpoint) or _differing(checkpoint, identity):
        return None
    return checkpoint


def shorter_checkpoint(path: Path, identity: Mapping[str, str], arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    """The checkpoint at `path`, if this fit wrote it under a lower `max_epochs`, and would have come to the same now.

    The caller knows that the length changes no step of the fit. But `min_epochs` may have risen with it.
    """
    checkpoint = own_checkpoint(path, {name: key for name, key in identity.items() if name != "length"})
    if checkpoint is None or "min_epochs" not in checkpoint:
        return None
    passes, least, history = checkpoint["epoch"] + 1, arguments["min_epochs"], checkpoint["history"]
    if passes > arguments["max_epochs"] or checkpoint["min_epochs"] > least:
        return None
    if passes < least:
        is_same = not history["stopped"]
    else:
        is_same = history["best_pass"] is None or history["best_pass"] + 1 >= least
    if not is_same:
        log.info("A fit starts again, as it kept or stopped at a pass before min_epochs, which is now %d.", least)
        return None
    return checkpoint


def first_settings(learner: Any) -> dict[str, Any]:
    """The learner's settings with their defaults, less later ones that are at theirs. See `given_checkpoint`."""

    def known(section: Any) -> Any:
        if not isinstance(section, Mapping):
            return section
        kept = {name: part for name, part in section.items() if name in _FIRST_SETTINGS.split()}
        return {name: part if name in ("network", "features") else known(part) for name, part in kept.items()}

    settings: dict[str, Any] = record(learner, known(record(learner)))["init_args"]
    return settings


def given_checkpoint(path: Path, identity: Mapping[str, str], all_settings: str) -> dict[str, Any]:
    """The checkpoint that the user named. One from another fold is refused: it has seen this fold's test subjects.

    A checkpoint may state a digest of `all_settings`, defaults included, in place of the identity's `learner`.
    """
    checkpoint = load_tensors(path)
    if not isinstance(checkpoint, dict) or "identity" not in checkpoint:
        raise UserError(f"ckpt_path {path} is not a checkpoint of an eegdx fit. Give a fold's {LAST}.")
    if "optimizer_states" not in checkpoint:
        raise UserError(
            f"ckpt_path {path} holds weights alone, as that of a finished fine-tuning does, so no fit can resume from "
            f"it. Give the {LAST} of an unfinished fold, or leave ckpt_path out."
        )
    # A checkpoint that does not state its subjects may have seen anyone.
    checkpoint["identity"].setdefault("subjects", None)
    differing = _differing(checkpoint, identity)
    if "learner" not in checkpoint["identity"] and checkpoint["identity"].get("settings") != all_settings:
        differing.append("learner")
    if other := [word for name, word in _MUST_MATCH.items() if name in differing]:
        raise UserError(
            f"ckpt_path {path} comes from a fit that differs in its {' and '.join(other)}. "
            "Give a checkpoint of this model and fold."
        )
    if not checkpoint["whole_pass"]:
        raise UserError(
            f"ckpt_path {path} was saved before the end of a pass, so the fit could not go on exactly. "
            f"Give the fold's {LAST}, or set save_on_train_epoch_end in ModelCheckpoint."
        )
    return checkpoint


def _differing(checkpoint: Mapping[str, Any], identity: Mapping[str, str]) -> list[str]:
    """The parts of the identity that the checkpoint states otherwise."""
    return [name for name, key in identity.items() if checkpoint["identity"].get(name, key) != key]
