"""The course of one fit: its learning curve, the weights to keep, and when to stop."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd
from torch import Tensor

from eegdx.core.csv import write_csv
from eegdx.core.errors import UserError
from eegdx.learning.learner import FitContext
from eegdx.training.learner import NeuralLearner


@dataclass
class History:
    """Plain data and tensors, so that it goes into a checkpoint as it is."""

    rows: list[dict[str, float]] = field(default_factory=list)
    weights: dict[str, Tensor] = field(default_factory=dict)
    """The network after its best pass, or after the latest while there is no best."""
    best_pass: int | None = None
    best_scores: tuple[float, float] = (math.inf, math.inf)
    stopped: bool = False

    def record(
        self, row: dict[str, float], weights: Mapping[str, Tensor], learner: NeuralLearner, min_passes: int
    ) -> None:
        number = int(row["epoch"])
        if not all(map(math.isfinite, row.values())):
            raise UserError(
                f"Training of {learner.network.class_path} diverged: a loss in pass {number} is not a finite number. "
                f"Lower learning_rate (now {learner.learning_rate}), or set trainer.precision to 32-true."
            )
        self.rows.append(row)
        # Validation subjects share the confound, so their scores would pick a pass before the adversary took hold.
        if learner.patience and not learner.adversary and "validation_loss" in row and number + 1 >= min_passes:
            sign = 1 if learner.monitor in ("loss", "mae") else -1
            # On a few subjects AUC and accuracy often tie.
            scores = (sign * row[f"validation_{learner.monitor}"], row["validation_loss"])
            if self.best_pass is None or scores < self.best_scores:
                self.best_pass, self.best_scores = number, scores
            self.stopped = number - self.best_pass >= learner.patience
        if self.best_pass in (None, number):
            self.weights = {name: value.detach().to("cpu", copy=True) for name, value in weights.items()}

    def write(self, context: FitContext) -> None:
        if context.folder:
            write_csv(context.folder / "history.csv", pd.DataFrame(self.rows))

    def publish(self, context: FitContext) -> None:
        """Make the latest pass known."""
        self.write(context)
        if context.log:
            context.log(self.rows[-1])
