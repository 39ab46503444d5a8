"""Which model a study's conclusion is about. No result enters the choice."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eegdx.evaluation.grading.conclusion import Primary

_ENSEMBLE = "eegdx.learning.Ensemble"


def default_primary(learners: Mapping[str, Any]) -> Primary | None:
    """The only ensemble, or else the first model. `learners` are as a config describes them."""
    if not learners:
        return None
    ensembles = [name for name, learner in learners.items() if learner["class_path"] == _ENSEMBLE]
    if len(ensembles) == 1:
        return Primary(model=ensembles[0], planned=tuple(ensembles))
    first = next(iter(learners))
    return Primary(model=first, planned=(first,), is_first_listed=len(learners) > 1)


def chosen_primary(named: str | None, learners: Mapping[str, Any], settled: Primary | None) -> Primary | None:
    """`named` is the config's `primary`, and `settled` is the study's if it has results already.

    The settled one stays when models are added. A named model that is set to null gives way to the default.
    """
    if named is not None and named in learners:
        primary: Primary | None = Primary(model=named, planned=(named,))
    elif settled and settled.model in learners:
        primary = settled
    else:
        primary = default_primary(learners)
    if primary is None:
        return settled
    if settled:
        return replace(primary, planned=settled.planned)
    if named is not None and named != primary.model:
        return replace(primary, planned=(named, primary.model))
    return primary
