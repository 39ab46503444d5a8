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
    """A row per input, which sums to its log-odds less the background's mean."""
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
    """Both measure from the background's mean."""
    model, points, baseline = _LogOdds(head), torch.tensor(inputs), torch.tensor(background).mean(dim=0, keepdim=True)
    at_once = max(_PAIRS_AT_ONCE, len(points))
    gradients = IntegratedGradients(model).attribute(points, baseline, internal_batch_size=at_once)
    occlusion = FeatureAblation(model).attribute(points, baseline, perturbations_per_eval=at_once // len(points))
    methods = {"Integrated Gradients": gradients, "occlusion": occlusion}
    return {name: values.detach().flatten(1).double().numpy() for name, values in methods.items()}


def agreement(importances: dict[str, Array]) -> pd.DataFrame:
    """Between each two methods. The top lists take at most half of the dimensions, or they would agree by force."""
    rows = []
    for (first, a), (second, b) in itertools.combinations(importances.items(), 2):
        top = min(TOP, max(len(a) // 2, 1))
        shared = len(set(np.argsort(-a)[:top]) & set(np.argsort(-b)[:top]))
        spearman = stats.spearmanr(a, b).statistic if np.ptp(a) and np.ptp(b) else np.nan
        rows.append((f"{first} and {second}", spearman, top, shared, shared / (2 * top - shared)))
    return pd.DataFrame(rows, columns=["methods", "spearman", "top", "overlap", "jaccard"])
