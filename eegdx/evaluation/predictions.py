"""What a model says about some subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from eegdx.core.io.files import replacing
from eegdx.core.io.ledger import reading
from eegdx.data.grouping import Grouping

Kind = Literal["probability", "decision", "value"]


@dataclass(frozen=True, eq=False)
class Predictions:
    """A row per subject; pooled over repeats, a subject has several.

    `outputs` has a column per class (a binary decision value s is stored as -s, s), or one in regression. `predicted`
    is a class index or the value. Models that predict epochs also give `epoch_outputs`, and in `epoch_rows` the row
    that each epoch belongs to. Pooled predictions keep each row's fold in `folds`.

    `units` and `sites` are those of the cohort's `Grouping`. They travel with the predictions, so that every metric,
    interval and test respects them.

    A calibrated model gives its probabilities from before that step in `uncalibrated`.
    """

    subjects: tuple[str, ...]
    kind: Kind
    outputs: NDArray[np.float64]
    predicted: NDArray[Any]
    epoch_outputs: NDArray[np.float64] | None = None
    epoch_rows: NDArray[np.int64] | None = None
    folds: NDArray[np.intp] | None = None
    units: NDArray[np.intp] | None = None
    sites: NDArray[np.intp] | None = None
    uncalibrated: NDArray[np.float64] | None = None

    @classmethod
    def from_outputs(cls, subjects: Sequence[str], kind: Kind, outputs: NDArray[Any]) -> Self:
        """From an array with a row for each subject. `kind` is `probability`, `decision` or `value`."""
        outputs = np.asarray(outputs, dtype=np.float64)
        return cls(tuple(subjects), kind, outputs, decide(kind, outputs))

    @classmethod
    def from_epochs(cls, subjects: Sequence[str], kind: Kind, outputs: NDArray[Any], rows: NDArray[Any]) -> Self:
        """From an array with a row for each epoch. `rows` gives each epoch's position in `subjects`."""
        outputs, rows = np.asarray(outputs, dtype=np.float64), np.asarray(rows, dtype=np.int64)
        means = np.zeros((len(subjects), outputs.shape[1]))
        np.add.at(means, rows, outputs)
        means /= np.bincount(rows, minlength=len(subjects))[:, None]
        return cls(tuple(subjects), kind, means, decide(kind, means), outputs, rows)

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        starts = np.cumsum([0, *(len(part.subjects) for part in parts)])
        epoch_outputs = [part.epoch_outputs for part in parts if part.epoch_outputs is not None]
        epoch_rows = [p.epoch_rows + start for p, start in zip(parts, starts, strict=False) if p.epoch_rows is not None]
        has_epochs = len(epoch_rows) == len(parts)
        is_calibrated = any(part.uncalibrated is not None for part in parts)
        return cls(
            tuple(subject for part in parts for subject in part.subjects),
            parts[0].kind,
            np.concatenate([part.outputs for part in parts]),
            np.concatenate([part.predicted for part in parts]),
            np.concatenate(epoch_outputs) if has_epochs else None,
            np.concatenate(epoch_rows) if has_epochs else None,
            np.repeat(np.arange(len(parts)), np.diff(starts)),
            _joined([part.units for part in parts]),
            _joined([part.sites for part in parts]),
            np.concatenate([part.ranking for part in parts]) if is_calibrated else None,
        )

    def grouped(self, grouping: Grouping) -> Self:
        return replace(self, units=grouping.units(self.subjects), sites=grouping.sites(self.subjects))

    def select(self, rows: NDArray[np.bool_]) -> Self:
        """At subject level."""
        names = ("outputs", "predicted", "folds", "units", "sites", "uncalibrated")
        arrays = {name: getattr(self, name) for name in names}
        chosen = {name: array[rows] for name, array in arrays.items() if array is not None}
        subjects = tuple(np.array(self.subjects, dtype=object)[rows])
        return replace(self, subjects=subjects, epoch_outputs=None, epoch_rows=None, **chosen)

    @property
    def owners(self) -> NDArray[np.intp]:
        """Numbers each row's independent unit from 0: its group where that is one, and else its person."""
        return np.unique(self.subjects if self.units is None else self.units[:, 0], return_inverse=True)[1]

    @property
    def fold_numbers(self) -> NDArray[np.intp]:
        return np.zeros(len(self.subjects), dtype=np.intp) if self.folds is None else self.folds

    @property
    def ranking(self) -> NDArray[np.float64]:
        """The outputs that rank subjects, also of different folds, each of which has a calibration of its own."""
        return self.outputs if self.uncalibrated is None else self.uncalibrated

    @property
    def score(self) -> NDArray[np.float64]:
        """The value, the positive class's output, or with more than two classes the predicted class's."""
        return self.outputs[:, -1] if self.outputs.shape[1] <= 2 else self.outputs.max(axis=1)

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {name: value for name, value in vars(self).items() if value is not None}
        with replacing(path) as partial:
            np.savez(partial, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path), np.load(path) as stored:
            return cls(**{**stored, "subjects": tuple(stored["subjects"].tolist()), "kind": stored["kind"].item()})


def _joined(parts: Sequence[NDArray[np.intp] | None]) -> NDArray[np.intp] | None:
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None


def decide(kind: Kind, outputs: NDArray[np.float64]) -> NDArray[Any]:
    return outputs[:, 0] if kind == "value" else outputs.argmax(axis=1)
