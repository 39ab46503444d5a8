"""How evidence is built, and which models it can be built for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from eegdx.core.errors import UserError, require
from eegdx.learning import Learner
from eegdx.training import FusionLearner


@dataclass(frozen=True, kw_only=True)
class EvidenceSettings:
    """How the evidence for a fusion model's predictions is found."""

    linked_biomarkers: tuple[str, ...] = ()
    """The biomarkers that latent dimensions are linked to, such as `asymmetry.alpha.all_pairs`. They may be any of the
    model's candidates. By default they are the `k` that it reads."""
    background_epochs: int = 4
    """How many epochs of each training subject go into DeepSHAP's background."""
    q: float = 0.05
    """The false discovery rate for links between latent dimensions and biomarkers."""
    priority_weights: tuple[float, float, float, float] = (0.25, 0.25, 0.25, 0.25)
    """The weights of the dimension's importance, the correlation, the biomarker's effect size and the dimension's."""
    pool_size: int = 20
    """How many links are kept for the texts to cite."""
    quality_z: float = 3.5
    """The robust z-score beyond which an epoch gives no evidence."""
    risk_thresholds: tuple[float, float] = (0.3, 0.7)
    """Probabilities below the first are the low band, and those above the second the high one."""

    def __post_init__(self) -> None:
        for name in ("background_epochs", "pool_size"):
            require(f"evidence.{name}", getattr(self, name), getattr(self, name) >= 1, "1 or more")
        require("evidence.q", self.q, 0 < self.q < 1, "a share above 0 and below 1")
        require("evidence.quality_z", self.quality_z, self.quality_z >= 1, "1 or more")
        weights, (low, high) = list(self.priority_weights), self.risk_thresholds
        require(
            "evidence.priority_weights", weights, min(weights) >= 0 < sum(weights), "no weight below 0, and one above"
        )
        require("evidence.risk_thresholds", [low, high], 0 < low <= 0.5 <= high < 1, "one on each side of 0.5")


def fusion_models(names: Sequence[str], learners: Mapping[str, Learner]) -> dict[str, FusionLearner]:
    """The named models, or without names every fusion model that has biomarkers."""
    suitable = {name: cast(FusionLearner, x) for name, x in learners.items() if "evidence" in x.abilities()}
    if unsuitable := [name for name in names if name not in suitable]:
        raise UserError(
            f"models names {unsuitable[0]}, which is not a FusionLearner of this study with k above 0. "
            f"Choose from: {', '.join(suitable) or 'none so far'}."
        )
    if not suitable:
        raise UserError(
            "This analysis needs a model of class eegdx.training.FusionLearner with k above 0, and the study has none. "
            "Add one, as in the config emdd/eegnet, or set the analysis to null."
        )
    return {name: suitable[name] for name in names or suitable}


def shown_name(name: str, learner: Learner) -> str:
    return f"{name} ({', '.join(learner.caveats())})" if learner.caveats() else name
