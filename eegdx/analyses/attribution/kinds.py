"""Which method explains a learner. It is told from the settings, so no model is loaded to find out."""

from collections.abc import Iterable, Mapping

from eegdx.core.errors import UserError
from eegdx.learning import Ensemble, Learner, Screened
from eegdx.tabular import TabularLearner
from eegdx.tabular.estimators import is_xgboost
from eegdx.training import NeuralLearner

_SKLEARN_TREES = ("BaseDecisionTree", "BaseForest", "BaseGradientBoosting", "BaseHistGradientBoosting")


def tree_learners(learner: Learner) -> list[TabularLearner]:
    """The learner itself or, inside a wrapper, those that a fold's model may come from."""
    return [
        inner
        for inner in _innermost(learner)
        if isinstance(inner, TabularLearner) and (inner.estimator is None or is_trees(inner.estimator.cls))
    ]


def is_network(learner: Learner) -> bool:
    return any(isinstance(inner, NeuralLearner) for inner in _innermost(learner))


def is_trees(cls: type) -> bool:
    own = (base.__name__ for base in cls.__mro__ if base.__module__.startswith("sklearn."))
    return is_xgboost(cls) or any(name in _SKLEARN_TREES for name in own)


def why_unexplained(learner: Learner) -> str:
    return "it averages other models" if _averages(learner) else "it is neither trees nor a network on the signal"


def check_named(setting: str, names: Iterable[str], learners: Mapping[str, Learner]) -> None:
    for name in names:
        if name not in learners:
            raise UserError(f"{setting} names {name}, but the study's models are: {', '.join(learners) or 'none'}.")


def _averages(learner: Learner) -> bool:
    return isinstance(learner, Ensemble | Screened)


def _innermost(learner: Learner) -> list[Learner]:
    if _averages(learner):
        return []
    return [inner for wrapped in learner.wrapped() for inner in _innermost(wrapped)] or [learner]
