"""The caveat for subjects of a category, such as a site, that a model was not fitted on.

Such a category counts as a missing value, so residualising corrects its features by the training average.
"""

from collections.abc import Iterable, Mapping, Sequence

from eegdx.core.words import counted
from eegdx.data.dataset import Dataset
from eegdx.evaluation.splits import Fold, unseen_categories
from eegdx.learning import Learner

Categories = Mapping[str, Sequence[str]]


def unseen_in_folds(learner: Learner, data: Dataset, folds: Sequence[Fold]) -> list[str]:
    """Caveats for the study's test subjects whose category their fold's training subjects lack."""
    columns = [name for name in learner.covariates() if name in data.covariates]
    counts = {name: unseen_categories(data.covariates[name], folds) for name in columns}
    return _caveats(counts, f"test {data.grouping.noun}")


def unseen_in_new_data(fitted: Iterable[Categories], data: Dataset, noun: str) -> list[str]:
    """Caveats for new subjects whose category none of the folds' models has `fitted`."""
    known: dict[str, set[str]] = {}
    for categories in fitted:
        for name, values in categories.items():
            known.setdefault(name, set()).update(values)
    counts = {
        name: sum((f"{v:g}" if isinstance(v, float) else v) not in values for v in data.covariates[name].dropna())
        for name, values in known.items()
    }
    return _caveats(counts, f"new {noun}")


def _caveats(counts: Mapping[str, int], noun: str) -> list[str]:
    return [f"not adjusted for the {name} of {counted(n, noun)}, which it never saw" for name, n in counts.items() if n]
