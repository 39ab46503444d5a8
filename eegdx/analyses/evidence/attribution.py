"""What each input of the fusion head adds to the log-odds of the positive class."""

import itertools
import warnings

import numpy as np
import pandas as pd
import torch
from captum.attr import DeepLiftShap, FeatureAblation, IntegratedGradients
from numpy.typing import NDArray
from scipy import stats
from torch import Tensor, nn

Array = NDArray[np.float64]
TOP = 20
_PAIRS_AT_ONCE = 2048


class _LogOdds(nn.Module):
    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(inputs)
        return logits[:, 1] - logits[:, 0]


def deep_shap(head: nn.Module, inputs: NDArray[np.float32], background: NDArray[np.float32]) -> Array:
    """A row for each input. It sums to that input's log-odds minus the mean log-odds of the background."""
    model, points, baselines = _LogOdds(head), torch.tensor(inputs), torch.tensor(background)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Setting forward, backward hooks")
        batches = points.split(max(1, _PAIRS_AT_ONCE // len(baselines)))
        values = torch.cat([DeepLiftShap(model).attribute(b.requires_grad_(), baselines).detach() for b in batches])
    with torch.no_grad():
        gap = model(points) - model(baselines).mean()
    # Captum is silently wrong for layers that it cannot hook.
    if not torch.allclose(values.flatten(1).sum(dim=1), gap, atol=1e-2, rtol=1e-3):
        raise RuntimeError("DeepSHAP's attributions do not sum to the head's output.")
    return values.flatten(1).double().numpy()


def other_methods(head: nn.Module, inputs: NDArray[np.float32], background: NDArray[np.float32]) -> dict[str, Array]:
    """Integrated Gradients and occlusion, both with the mean of the background as their baseline."""
    model, points, baseline = _LogOdds(head), torch.tensor(inputs), torch.tensor(background).mean(dim=0, keepdim=True)
    at_once = max(_PAIRS_AT_ONCE, len(points))
    gradients = IntegratedGradients(model).attribute(points, baseline, internal_batch_size=at_once)
    occlusion = FeatureAblation(model).attribute(points, baseline, perturbations_per_eval=at_once // len(points))
    methods = {"Integrated Gradients": gradients, "occlusion": occlusion}
    return {name: values.detach().flatten(1).double().numpy() for name, values in methods.items()}


def agreement(importances: dict[str, Array]) -> pd.DataFrame:
    """A row of `rank_agreement` for each pair of methods."""
    pairs = itertools.combinations(importances.items(), 2)
    return pd.DataFrame({"methods": f"{one} and {other}"} | rank_agreement(a, b) for (one, a), (other, b) in pairs)


def rank_agreement(a: Array, b: Array) -> dict[str, float]:
    """The top lists hold at most half of the dimensions, since longer ones would have to overlap."""
    top = min(TOP, max(len(a) // 2, 1))
    shared = len(set(np.argsort(-a)[:top]) & set(np.argsort(-b)[:top]))
    spearman = float(stats.spearmanr(a, b).statistic) if np.ptp(a) and np.ptp(b) else np.nan
    return {"spearman": spearman, "top": top, "overlap": shared, "jaccard": shared / (2 * top - shared)}


def ranked_dimensions(values: Array, attributions: Array, labels: NDArray[np.int64]) -> pd.DataFrame:
    """E-MDD's equations 8 and 9, from a row for each background epoch. Every subject has as many of those.

    Equation 9 is given for each class. Over both it is always 0, because DeepSHAP's value for one epoch against a
    second is minus that of the second against the first, and the epochs are their own background.
    """
    slope = ((values - values.mean(axis=0)) * attributions).sum(axis=0)
    table = pd.DataFrame(
        {
            "dimension": np.arange(values.shape[1]),
            "importance": np.abs(attributions).mean(axis=0),
            "higher_value": np.select([slope > 0, slope < 0], ["raises", "lowers"], "no effect"),
            "signed_in_cases": attributions[labels == 1].mean(axis=0),
            "signed_in_controls": attributions[labels == 0].mean(axis=0),
        }
    ).sort_values("importance", ascending=False, kind="stable", ignore_index=True)
    table.insert(0, "rank", table.index + 1)
    return table
