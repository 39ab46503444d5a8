"""The baseline of `study.py`: stock Braindecode models and augmentations in a plain Lightning fold loop."""

import json
import sys
import time
import warnings
from itertools import product
from pathlib import Path

import braindecode.models
import lightning
import numpy as np
import torch
from braindecode.augmentation import AmplitudeScale, AugmentedDataLoader, ChannelsDropout, GaussianNoise
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self, job: dict) -> None:
        super().__init__()
        self.job = job
        self.network = getattr(braindecode.models, job["network"])(**job["arguments"])

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.log("validation_loss", self.training_step(batch))

    def predict_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return self.network(batch[0]).float().softmax(1)[:, 1].cpu()

    def configure_optimizers(self) -> tuple[list, list]:
        optimizer = torch.optim.AdamW(self.parameters(), self.job["learning_rate"], weight_decay=0.01)
        return [optimizer], [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.job["passes"])]


def run_fold(job: dict, fold: dict, precision: str, workers: int, steps: int | None = None) -> list[float]:
    """The mean probability of each test subject. With `steps`, it only trains for that long."""
    epochs = {subject: torch.from_numpy(np.load(job["files"][subject])) for role in fold.values() for subject in role}
    training = torch.cat([epochs[subject] for subject in fold["train"]])
    mean, std = training.mean((0, 2))[:, None], training.std((0, 2))[:, None]

    def dataset(role: str) -> TensorDataset:
        labels = [job["labels"][subject] for subject in fold[role] for _ in epochs[subject]]
        return TensorDataset((torch.cat([epochs[s] for s in fold[role]]) - mean) / std, torch.tensor(labels))

    changes = [AmplitudeScale(1.0, (0.8, 1.2)), ChannelsDropout(1.0, 0.1), GaussianNoise(1.0, 0.1)]
    loader = AugmentedDataLoader(
        dataset("train"), changes, batch_size=64, shuffle=True, num_workers=workers, persistent_workers=workers > 0
    )
    trainer = lightning.Trainer(
        accelerator=job["accelerator"],
        devices=1,
        max_epochs=job["passes"],
        max_steps=steps or -1,
        precision=precision,
        gradient_clip_val=1.0,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    module = Classifier(job)
    trainer.fit(module, loader, None if steps else DataLoader(dataset("validation"), 64))
    if steps:
        return []
    scores = torch.cat(trainer.predict(module, DataLoader(dataset("test"), 64)))
    return [float(part.mean()) for part in scores.split([len(epochs[subject]) for subject in fold["test"]])]


def fastest_settings(job: dict) -> tuple[str, int]:
    def seconds(settings: tuple[str, int]) -> float:
        start = time.perf_counter()
        run_fold(job, job["folds"][0], *settings, steps=job["trial_steps"])
        return time.perf_counter() - start

    choices = list(product(("32-true", "bf16-mixed"), (0, 1) if job["accelerator"] == "cpu" else (0, 4)))
    seconds(choices[0])
    return min(choices, key=seconds)


def main(path: Path, *settings: str) -> None:
    """Prints the fastest precision and number of loader workers, or with those given, the study's AUC."""
    job = json.loads(path.read_text())
    if not settings:
        print(*fastest_settings(job))
        return
    torch.manual_seed(0)
    scores = [score for fold in job["folds"] for score in run_fold(job, fold, settings[0], int(settings[1]))]
    print(roc_auc_score([job["labels"][subject] for fold in job["folds"] for subject in fold["test"]], scores))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main(Path(sys.argv[1]), *sys.argv[2:])
