"""Which method explains a learner. It is told from the settings, so no model is loaded to find out."""

from eegdx.analyses.models import innermost
from eegdx.learning import Ensemble, Learner, Screened
from eegdx.tabular import TabularLearner
from eegdx.tabular.estimators import is_xgboost
from eegdx.training import NeuralLearner

_AVERAGES = (Ensemble, Screened)
_SKLEARN_TREES = ("BaseDecisionTree", "BaseForest", "BaseGradientBoosting", "BaseHistGradientBoosting")


def tree_learners(learner: Learner) -> list[TabularLearner]:
    """The learner itself or, inside a wrapper, those that a fold's model may come from."""
    return [
        inner
        for inner in innermost(learner, _AVERAGES)
        if isinstance(inner, TabularLearner) and (inner.estimator is None or is_trees(inner.estimator.cls))
    ]


def is_network(learner: Learner) -> bool:
    return any(isinstance(inner, NeuralLearner) for inner in innermost(learner, _AVERAGES))


def is_trees(cls: type) -> bool:
    own = (base.__name__ for base in cls.__mro__ if base.__module__.startswith("sklearn."))
    return is_xgboost(cls) or any(name in _SKLEARN_TREES for name in own)


def why_unexplained(learner: Learner) -> str:
    return (
        "it averages other models"
        if isinstance(learner, _AVERAGES)
        else "it is neither trees nor a network on the signal"
    )
