"""Checkpoints. They are written atomically, hold no code, and can resume only the fit that wrote them."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from eegdx.core.errors import UserError
from eegdx.core.io.files import digest, replacing
from eegdx.core.io.ledger import verify
from eegdx.training.batches.datamodules import EpochDataModule
from eegdx.training.settings import result_settings

LAST = "last.ckpt"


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
    parts = {"subjects": subjects, "seed": fold.hparams["seed"], "settings": settings, "length": length}
    return {name: digest(part) for name, part in parts.items()}


def own_checkpoint(path: Path, identity: Mapping[str, str]) -> dict[str, Any] | None:
    """The checkpoint at `path`, if this same fit wrote it. Without one the fit starts again, with the same result."""
    try:
        checkpoint: dict[str, Any] = load_tensors(path)
    except UserError:
        return None
    # Format 1 had other names for the recordings in the cache. The study's manifest has already checked the subjects.
    vouched = {} if "hyper_parameters" in checkpoint else {"subjects": identity["subjects"]}
    return checkpoint if checkpoint.get("identity", {}) | vouched == identity else None


def given_checkpoint(path: Path, identity: Mapping[str, str]) -> dict[str, Any]:
    """The checkpoint that the user named. One from another fold is refused: it has seen this fold's test subjects."""
    checkpoint = load_tensors(path)
    if not isinstance(checkpoint, dict) or not {"identity", "optimizer_states"} <= set(checkpoint):
        raise UserError(f"ckpt_path {path} is not a checkpoint of an eegdx fit. Give a fold's {LAST}.")
    if other := [name for name in ("subjects", "seed", "settings") if checkpoint["identity"][name] != identity[name]]:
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
