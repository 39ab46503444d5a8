"""The loss of a batch of epochs, and the scores of validation subjects."""

import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_accuracy, multiclass_auroc
from torchmetrics.functional.regression import mean_absolute_error

from eegdx.training.datamodule import EpochDataModule


def weighted_loss(outputs: Tensor, labels: Tensor, weights: Tensor, focal_gamma: float = 0.0) -> Tensor:
    """Squared error for numbers, and for classes focal loss, which is cross-entropy at a gamma of 0."""
    outputs = outputs.to(weights.dtype)
    if labels.is_floating_point():
        return (weights * (outputs[:, 0] - labels).square()).mean()
    log_probability = outputs.log_softmax(1).gather(1, labels[:, None])[:, 0]
    if focal_gamma:
        # At exactly 0, a power below 1 has an infinite gradient.
        weights = weights * (-log_probability.expm1()).clamp(min=1e-12) ** focal_gamma
    return -(weights * log_probability).mean()


class ValidationScores:
    """Collects the outputs for validation epochs and scores their means per subject."""

    def __init__(self, data: EpochDataModule, device: torch.device) -> None:
        self._data = data
        self.sums = torch.zeros(len(data.validation_rows), data.train.target.n_outputs + 1, device=device)
        """A row per epoch: the sum of its outputs, then how often it came. Ranks add theirs up."""

    def update(self, outputs: Tensor, places: Tensor) -> None:
        values = outputs.float() if self._data.train.target.is_regression else outputs.float().softmax(1)
        self.sums.index_add_(0, places, torch.nn.functional.pad(values, (0, 1), value=1.0))

    def compute(self) -> dict[str, float]:
        data, sums = self._data, self.sums.cpu().double()
        epochs = sums / sums[:, -1:].clamp(min=1)
        subjects = epochs.new_zeros(len(data.validation), sums.shape[1])
        subjects.index_add_(0, torch.tensor(data.validation_rows), epochs)
        seen = subjects[:, -1] > 0
        means = subjects[seen, :-1] / subjects[seen, -1:]
        labels, weights = data.labels_of(data.validation)[seen], data.weights_of(data.validation)[seen]
        if data.train.target.is_regression:
            scores = {
                "loss": weighted_loss(means, labels, weights),
                "mae": mean_absolute_error(means[:, 0], labels) * float(data.scaling.target_std),
            }
        else:
            n_classes = means.shape[1]
            scores = {
                "loss": weighted_loss(means.clamp(min=1e-12).log(), labels, weights),
                "auc": multiclass_auroc(means, labels, n_classes, average="macro"),
                "balanced_accuracy": multiclass_accuracy(means, labels, n_classes, average="macro"),
            }
        return {f"validation_{name}": float(value) for name, value in scores.items()}
