"""An adversarial head against confounds."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.func import functional_call

from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.training.settings import Adversary


class AdversarialHead(nn.Module):
    """Learns to predict the confounds from the network's embedding, and penalises the network when it succeeds.

    The head predicts only the part of a confound that the label does not explain. If patients are older, a network
    that had to hide age altogether would have to hide the diagnosis too.

    The penalty is the squared correlation between the head's prediction and the confound, which is smallest when the
    embedding holds no information. A reversed loss would instead reward misleading the head, without any limit.
    """

    confounds: Tensor

    def __init__(self, settings: Adversary, train: Dataset, embedding_width: int) -> None:
        super().__init__()
        self.strength, self.subjects = settings.strength, train.subjects
        columns = np.column_stack([_unexplained(train, name) for name in settings.confounds])
        self.register_buffer("confounds", torch.tensor(columns, dtype=torch.float32), persistent=False)
        self.head = nn.Sequential(
            nn.Linear(embedding_width, settings.width), nn.ELU(), nn.Linear(settings.width, columns.shape[1])
        )
        self.n_confounds = len(settings.confounds)

    def forward(self, embedding: Tensor, rows: Tensor) -> Tensor:
        """The head's loss plus the network's penalty. Each has gradients for its own weights alone."""
        known = self.confounds[rows].isfinite()
        truth = self.confounds[rows].nan_to_num()
        # Standardising keeps the network from hiding a confound in small numbers.
        embedding = embedding.to(truth.dtype)
        embedding = (embedding - embedding.mean(0)) * torch.rsqrt(embedding.var(0) + 1e-5)
        head_loss = ((self.head(embedding.detach()) - truth).square() * known).mean()
        frozen = {name: weight.detach() for name, weight in self.head.named_parameters()}
        guess = functional_call(self.head, frozen, (embedding,)).to(truth.dtype)
        guess, truth = (_centred(values, known) for values in (guess, truth))
        squared_correlation = (guess * truth).sum(0).square() / (guess.square().sum(0) * truth.square().sum(0) + 1e-6)
        return head_loss + self.strength * self.n_confounds * squared_correlation.mean()


def _centred(values: Tensor, known: Tensor) -> Tensor:
    return (values - (values * known).sum(0) / known.sum(0).clamp(min=1)) * known


def _unexplained(train: Dataset, name: str) -> np.ndarray:
    """The standardised residuals of a confound after regression on the label. A missing value stays NaN."""
    values = train.covariates[name]
    known = values.notna().to_numpy()
    numeric = pd.api.types.is_numeric_dtype(values)
    columns = (values[known].to_frame() if numeric else pd.get_dummies(values[known])).to_numpy(dtype=float)
    labels = train.labels[known]
    design = np.vander(labels, 2) if train.target.is_regression else pd.get_dummies(labels).to_numpy(dtype=float)
    residuals = columns - design @ np.linalg.lstsq(design, columns)[0]
    varies = (np.abs(residuals) > 1e-9 * np.abs(columns).max(initial=0)).any(axis=0)
    if not varies.any():
        raise UserError(
            f"The confound {name} does not vary among training subjects with the same {train.target.name}, so no "
            "adversary can tell the two apart. Take it out of adversary.confounds."
        )
    result = np.full((len(values), varies.sum()), np.nan)
    result[known] = residuals[:, varies] / residuals[:, varies].std(axis=0)
    return result
