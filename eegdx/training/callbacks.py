"""Callbacks for any Trainer, with any of our modules."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import pandas as pd
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from eegdx.core.errors import UserError, require
from eegdx.core.io.csv import write_csv
from eegdx.core.io.disk import full_disk
from eegdx.core.progress import log
from eegdx.evaluation.metrics import METRICS, metrics_for
from eegdx.learning.importance import ChannelRecord, Gradients, channel_record
from eegdx.training.attribution import channel_importance
from eegdx.training.modules import SubjectModule
from eegdx.training.running import averaging

_MONITORED = sorted(metrics_for("monitor"), key=lambda name: METRICS[name].higher_is_better)
_SIGNS = {"loss": 1} | {name: -METRICS[name].sign for name in _MONITORED}
"""Each turns a metric into one that is lower for a better network."""


@dataclass
class Course:
    """The progress of a fit. It holds only plain data and tensors, so that a checkpoint can store it."""

    rows: list[dict[str, float]] = field(default_factory=list)
    weights: dict[str, Tensor] = field(default_factory=dict)
    """The network as it was validated in its best pass, or as the fit would leave it while there is no best."""
    best_pass: int | None = None
    best_scores: tuple[float, float] = (math.inf, math.inf)
    stopped: bool = False


class _OurCallback(Callback):
    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        if not isinstance(module, SubjectModule) or getattr(trainer, "datamodule", None) is None:
            raise UserError(f"{type(self).__name__} needs an EpochModule or a FusionModule, and its data module.")


class History(_OurCallback):
    """Writes the learning curve to `path`, stops early, and ends the fit with the weights of its best pass.

    `monitor` and `patience` mean what they do in `NeuralLearner`. `publish` is called with the metrics of each pass.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        monitor: str = "loss",
        patience: int | None = 10,
        publish: Callable[[Mapping[str, float]], None] | None = None,
    ) -> None:
        require("monitor", monitor, monitor in _SIGNS, f"one of {', '.join(_SIGNS)}")
        self.path, self.monitor, self.patience, self.publish = path, monitor, patience, publish
        self.course = Course()
        self._validated: dict[str, Tensor] = {}
        self._has_trained = False

    def write(self) -> None:
        if self.path:
            write_csv(Path(self.path), pd.DataFrame(self.course.rows))

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.current_epoch and not trainer.ckpt_path:  # The callback may have been used before.
            self.course = Course()
        # A fit that goes on under a higher `min_epochs` has no best pass yet.
        if trainer.current_epoch < (trainer.min_epochs or 0):
            self.course.best_pass, self.course.best_scores = None, (math.inf, math.inf)
        self._validated, self._has_trained = {}, True

    def on_validation_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        # A callback may swap other weights in for the validation alone.
        if self.patience and not batch_idx and trainer.state.fn == "fit" and averaging.validates_what_is_kept(trainer):
            self._validated = _copied(cast(SubjectModule, module).network.state_dict())

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        ours, course, number = cast(SubjectModule, module), self.course, trainer.current_epoch
        if not (row := ours.end_pass()):
            return
        if not all(map(math.isfinite, row.values())):
            raise UserError(
                f"Training of {type(ours.network.body).__name__} diverged: a loss in pass {number} is not finite. "
                f"Lower learning_rate (now {ours.optimisation.learning_rate}), or set trainer.precision to 32-true."
            )
        course.rows.append(row)
        validated, self._validated = self._validated, {}
        if self.patience and validated and "validation_loss" in row and number + 1 >= (trainer.min_epochs or 0):
            # The loss breaks ties: on a few subjects AUC and accuracy often tie, or are undefined.
            scores = (_SIGNS[self.monitor] * row.get(f"validation_{self.monitor}", 0), row["validation_loss"])
            if course.best_pass is None or scores < course.best_scores:
                course.best_pass, course.best_scores, course.weights = number, scores, validated
            course.stopped = number - course.best_pass >= self.patience
            trainer.should_stop |= course.stopped
        if course.best_pass is None:
            course.weights = _copied(averaging.weights_at_end(trainer, ours.network))
        if trainer.is_global_zero:
            self.write()
            if self.publish:
                self.publish(row)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        course, network = self.course, cast(SubjectModule, module).network
        has_trained, self._has_trained = self._has_trained, False
        if not course.weights:
            return
        if has_trained and course.best_pass is None:  # Callbacks may have changed the weights since the last pass.
            course.weights = _copied(network.state_dict())
        network.load_state_dict(course.weights)
        averaging.replace_average(trainer, course.weights)

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        # Lightning forgets a request to stop, and would train one more pass on resuming.
        stopped = trainer.should_stop and trainer.current_epoch + 1 >= (trainer.min_epochs or 0)
        checkpoint["history"] = vars(self.course) | {"stopped": stopped}
        checkpoint["min_epochs"] = trainer.min_epochs or 0

    def on_load_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self.course = Course(**checkpoint.get("history", {}))


def _copied(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: value.detach().to("cpu", copy=True) for name, value in weights.items()}


class IntegratedGradientsCallback(_OurCallback):
    """Computes each channel's attribution for the test subjects, at the end of `Trainer.test`.

    They are kept in `record`, logged as `ig/<channel>`, and saved in `folder`, if given. The other arguments are
    `epochs_per_subject`, `steps` and `tolerance`, as in `Gradients`.
    """

    def __init__(self, folder: str | Path | None = None, **gradients: Any) -> None:
        self.folder, self.gradients = Path(folder) if folder else None, Gradients(**gradients)
        self.record: ChannelRecord | None = None

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.record, data = None, trainer.datamodule.test  # type: ignore[attr-defined]
        try:
            record = channel_record(channel_importance(cast(SubjectModule, module), data, self.gradients), len(data))
        except Exception as error:  # A failed attribution must not lose the fold's predictions.
            if full_disk(error):
                raise
            log.warning("Attribution failed with %s, and nothing is saved: %s", type(error).__name__, error)
            return
        self.record = record
        if self.folder and trainer.is_global_zero:
            self.gradients.save(self.folder, record)
        if record["failure"]:
            log.warning("The network has no attributions, because %s.", record["failure"])
        else:
            values = record["importance"] | {"completeness_error": record["completeness_error"]}
            module.log_dict({f"ig/{name}": value for name, value in values.items()})


class AgreementCallback(IntegratedGradientsCallback):
    """Computes attributions as `IntegratedGradientsCallback` does, and compares them with other models'.

    `partners` maps each other model's name to its folder. The rank correlation is logged as `cma/<name>`, for each
    partner that has saved attributions with the same settings. Each model saves its own before it looks for the
    others', so of two that finish at the same time, at least one finds the other's.
    """

    def __init__(self, partners: Mapping[str, str | Path], folder: str | Path | None = None, **gradients: Any) -> None:
        super().__init__(folder, **gradients)
        self.partners = partners
        self.agreement: dict[str, dict[str, float]] = {}

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        super().on_test_epoch_end(trainer, module)
        partners = {name: self.gradients.load(Path(folder)) for name, folder in self.partners.items()}
        self.agreement = self.gradients.agreement(
            self.record, partners, self.folder if trainer.is_global_zero else None
        )
        module.log_dict({f"cma/{name}": values["spearman"] for name, values in self.agreement.items()})
