"""Ridge regression in closed form, which chooses its penalty and calibrates its outputs by leaving each subject out.

All that does not depend on the labels is done once, so hundreds of shuffled labellings cost little more than one.
"""

from typing import NamedTuple

import numpy as np

from eegdx.data.grouping import Codes
from eegdx.evaluation.weighted import Floats
from eegdx.learning.calibration import trusted_shares
from eegdx.tabular.calibration import class_slopes

PENALTIES = np.logspace(-2, 3, 11)
"""As multiples of a subject's mean squared distance from the centre, so that they suit any number of features."""


class RidgeFits(NamedTuple):
    """One fit for each labelling. Its outputs are `values @ Ridge.axes @ coefficients + intercepts`."""

    coefficients: Floats
    """(labellings, axes, outputs)"""
    intercepts: Floats
    penalties: Floats
    """The chosen ones of `PENALTIES`."""
    held_out: Floats
    """(labellings, subjects, outputs): the outputs of the training subjects, each from a fit without their group."""


class Ridge:
    """The training matrix, decomposed. Rows with the same number in `groups` are left out together."""

    def __init__(self, values: Floats, weights: Floats, groups: Codes) -> None:
        self.weights = weights / weights.mean()
        self.centre = np.average(values, axis=0, weights=weights)
        self._roots = np.sqrt(self.weights)[:, None]
        scaled = (values - self.centre) * self._roots
        self._left, self._variances = _decomposed(scaled)
        self.axes = scaled.T @ self._left
        self._unit = self._variances.sum() / len(values) or 1.0
        order = np.argsort(groups, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(groups))[:-1])
        self._blocks = [np.array([rows for rows in members if len(rows) == n]) for n in set(map(len, members)) - {0}]

    def regress(self, values: Floats, independent: int) -> RidgeFits:
        """`values` has a row for each labelling. Predictions are drawn to the mean as far as the evidence is weak."""
        coefficients, held_out, penalties = self._solved(values[..., None])
        shares = trusted_shares(held_out[..., 0], values, self.weights, independent)
        means = np.average(values, axis=1, weights=self.weights)[:, None]
        return self._fits(coefficients, held_out, shares, means, penalties)

    def classify(self, labels: Codes, n_classes: int) -> RidgeFits:
        """The outputs are logits for equally common classes. Each labelling must hold every class."""
        members = labels[..., None] == np.arange(n_classes)
        # Dividing by the classes' shares makes them count alike without weights, which would differ by labelling.
        targets = members / np.average(members, axis=1, weights=self.weights)[:, None]
        coefficients, held_out, penalties = self._solved(targets)
        balanced = self.weights * targets.mean(axis=2)
        middle = np.einsum("ls,lsc->lc", balanced, held_out) / len(self.weights)
        slopes = class_slopes(held_out - middle[:, None], members, balanced)
        return self._fits(coefficients, held_out, slopes, -middle * slopes[:, None], penalties)

    def _fits(
        self, coefficients: Floats, held_out: Floats, slopes: Floats, at_centre: Floats, penalties: Floats
    ) -> RidgeFits:
        coefficients = coefficients * slopes[:, None, None]
        intercepts = at_centre - self.centre @ self.axes @ coefficients
        return RidgeFits(coefficients, intercepts, penalties, held_out * slopes[:, None, None] + at_centre[:, None])

    def _solved(self, targets: Floats) -> tuple[Floats, Floats, Floats]:
        """Under each labelling's best penalty: the coefficients, and the outputs of those who are left out.

        These outputs lack the others' mean, which leans away from the label that was left out.
        """
        scaled = (targets - np.average(targets, axis=1, weights=self.weights)[:, None]) * self._roots
        along = self._left.T @ scaled
        least, chosen, residuals = np.full(len(targets), np.inf), np.zeros(len(targets)), np.zeros_like(scaled)
        for penalty in PENALTIES:
            found = self._left_out(scaled, along, self._variances / (self._variances + penalty * self._unit))
            errors = np.square(found).sum(axis=(1, 2))
            better = errors < least
            least[better], chosen[better], residuals[better] = errors[better], penalty, found[better]
        held_out = (self._left_out(scaled, along, np.zeros_like(self._variances)) - residuals) / self._roots
        return along / (self._variances + chosen[:, None] * self._unit)[..., None], held_out, chosen

    def _left_out(self, scaled: Floats, along: Floats, kept: Floats) -> Floats:
        """Each group's residuals under a fit to the others, from its block of the hat matrix."""
        residuals = scaled - (self._left * kept) @ along
        factors = np.hstack([self._left * np.sqrt(kept), self._roots / np.sqrt(len(self._roots))])
        for rows in self._blocks:
            hats = factors[rows] @ factors[rows].mT
            residuals[:, rows] = np.linalg.inv(np.eye(rows.shape[1]) - hats) @ residuals[:, rows]
        return residuals


def _decomposed(matrix: Floats) -> tuple[Floats, Floats]:
    """The left singular vectors and the squared singular values, from the smaller of the two Gram matrices."""
    wide = matrix.shape[0] <= matrix.shape[1]
    squares, vectors = np.linalg.eigh(matrix @ matrix.T if wide else matrix.T @ matrix)
    real = squares > 1e-10 * squares.max()
    squares, vectors = squares[real], vectors[:, real]
    return vectors if wide else matrix @ vectors / np.sqrt(squares), squares
