"""Drops what a finished fit no longer needs. With a large encoder, that is three quarters of its checkpoint."""

from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.training.running.checkpoints import load_tensors, save_tensors
from eegdx.training.settings import LAST


def slim_checkpoints(folder: Path) -> None:
    """Leave the fine-tuned networks' last checkpoints under `folder` fit to load as modules, but not to resume."""
    for path in sorted(folder.rglob(LAST)):
        try:
            checkpoint = load_tensors(path)
        except UserError:
            continue
        # A user's ModelCheckpoint may save under the same name, in a folder that has no learning curve.
        is_ours = (path.parent / "history.csv").exists() and "optimizer_states" in checkpoint
        if is_ours and any(name.startswith("network.encoder.") for name in checkpoint["state_dict"]):
            del checkpoint["optimizer_states"], checkpoint["lr_schedulers"]
            checkpoint["history"]["weights"] = {}  # The fold has saved its model.
            save_tensors(checkpoint, path)
