"""The loss of a batch of epochs, and the metrics of subjects."""

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.classification import multiclass_accuracy, multiclass_auroc
from torchmetrics.functional.regression import mean_absolute_error
from torchmetrics.utilities import dim_zero_cat

from eegdx.evaluation.metrics import METRICS, metrics_for
from eegdx.evaluation.predictions import Kind, decide
from eegdx.evaluation.weighted import Sample, Scored

_STATES = ("outputs", "labels", "weights", "rows", "places")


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


class SubjectScores(Metric):
    """Averages the probabilities or values of each subject's epochs, counting repeats once, and scores the subjects."""

    def __init__(self) -> None:
        super().__init__(compute_with_cache=False)
        for name in _STATES:
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, *batch: Tensor | None) -> None:
        """The arguments are `outputs`, and a `Batch`'s `labels`, `weights`, `rows` and `places`."""
        for name, values in zip(_STATES, batch, strict=True):
            getattr(self, name).append(values)

    def compute(self) -> dict[str, Tensor]:
        """Only the loss is given if a class is missing. A regression's loss is not standardised."""
        outputs, labels, weights, rows, places = (dim_zero_cat(getattr(self, name)).cpu() for name in _STATES)
        _, epochs, repeats = places.unique(return_inverse=True, return_counts=True)
        subjects, owners = rows.unique(return_inverse=True)
        shares = torch.nn.functional.pad(outputs.double(), (0, 1), value=1.0) / repeats[epochs, None]
        sums = shares.new_zeros(len(subjects), shares.shape[1]).index_add_(0, owners, shares)
        means = sums[:, :-1] / sums[:, -1:]
        labels, weights = (each.new_empty(len(subjects)).scatter_(0, owners, each) for each in (labels, weights))
        if labels.is_floating_point():
            scores = {"loss": weighted_loss(means, labels, weights), "mae": mean_absolute_error(means[:, 0], labels)}
            return _with_other_monitors(scores, "value", means, labels)
        scores = {"loss": weighted_loss(means.clamp(min=1e-12).log(), labels, weights)}
        if len(labels.unique()) == (n_classes := means.shape[1]):
            scores["auc"] = multiclass_auroc(means, labels, n_classes, average="macro")
            scores["balanced_accuracy"] = multiclass_accuracy(means, labels, n_classes, average="macro")
            return _with_other_monitors(scores, "probability", means, labels)
        return scores


def _with_other_monitors(scores: dict[str, Tensor], kind: Kind, outputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Adds the task's other metrics that `monitor` can name, by their formulas in the table."""
    values = outputs.detach().numpy()
    sample = Sample(Scored.alone(kind, labels.numpy(), values, decide(kind, values)))
    for name in metrics_for("monitor"):
        suits_task = (METRICS[name].judges == "values") == (kind == "value")
        if suits_task and name not in scores:
            scores[name] = torch.tensor(METRICS[name].score(sample))
    return scores
