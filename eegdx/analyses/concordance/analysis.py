"""CTEC for one tree model and, if the study has them, two networks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.attribution.networks import channel_records, mean_importance
from eegdx.analyses.brain_age.task import k_folds, with_age_as_target
from eegdx.analyses.concordance.measures import CTC, Importances, measures, tested
from eegdx.analyses.concordance.refits import Task, TreeRefits, permuted_agreement
from eegdx.analyses.models import able, chosen_models, feature_index
from eegdx.core.errors import UserError, require
from eegdx.core.findings import Section, Text
from eegdx.core.progress import log
from eegdx.core.words import p_text
from eegdx.data.dataset import Dataset
from eegdx.evaluation.concordance import shuffled_top_k
from eegdx.evaluation.splits import make_folds
from eegdx.features import FeatureSet
from eegdx.learning import Learner
from eegdx.learning.importance import Gradients, channel_agreement
from eegdx.tabular import TabularLearner

LEAST_PERMUTATIONS = 19
_BLOCK = 5


@dataclass(frozen=True, kw_only=True)
class Concordance(Analysis):
    """Compares TreeSHAP rankings across folds and between the target and age, and two networks' channel rankings."""

    age: str = "age"
    trees: str | None = None
    """By default the first tree model that sees only EEG features. If there is none, XGBoost on `features`."""
    networks: tuple[str, ...] = ()
    """The two for CMA. By default the study's first two."""
    features: FeatureSet | None = None
    gradients: Gradients = Gradients()
    top: tuple[int, ...] = (10, 20, 50, 100, 200)
    permutations: int = 199
    refit: Literal["auto", "always", "never"] = "auto"
    """`auto` runs as many of the permutations as fit the budget."""
    budget: float = 5.0
    """Minutes of one core."""
    network_permutations: int = 0
    """For CMA's own null. Each trains both networks on every fold, whatever the budget."""

    def __post_init__(self) -> None:
        least, for_networks = LEAST_PERMUTATIONS, self.network_permutations
        require("permutations", self.permutations, self.permutations >= least, f"{least} or more, for p to reach 0.05")
        require("network_permutations", for_networks, for_networks >= 0, "0 or more")
        require("budget", self.budget, self.budget >= 0, "a number of minutes, 0 or more")
        require("top", list(self.top), min(self.top, default=2) >= 2, "numbers of features, from 2 up")
        valid = len(self.networks) == len(set(self.networks)) in (0, 2)
        require("networks", list(self.networks), valid, "two different models, or leave it out")

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        with_age_as_target(data, self.age)
        if named := [*self.networks, *filter(None, [self.trees])]:
            chosen_models(named, learners)
        if self.trees and not _ranks_features(learners[self.trees]):
            raise UserError(f"Concordance's trees is {self.trees}. Name a tree model that sees only EEG features.")
        if others := [name for name in self.networks if not able(learners[name], "channel_importance")]:
            raise UserError(f"Concordance's networks lists {others[0]}, which is no network on the signal. Name two.")
        self._trees(learners)[1].check(data, {})

    def named_columns(self) -> Sequence[str]:
        return [self.age]

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        from eegdx.analyses.concordance.blocks import result_blocks

        name, learner = self._trees(study.learners)
        refits, models = self._refits(study, learner), [name] if name else []
        sizes = [k for k in sorted(set(self.top)) if k < len(refits.features)]
        [arrays] = study.compute({"importances": refits.observed}, "TreeSHAP of both tasks", models).values()
        target, age = (Importances(np.array(by_fold)) for by_fold in arrays)
        networks, cma = self._agreement(study)
        count = self._affordable(refits, study.workers)
        task = partial(refits.nulls, (target, age), cma, sizes)
        blocks = [range(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK)]
        nulls = study.compute({f"null {b}": partial(task, b) for b in blocks}, "Permuting CTEC", [*models, *networks])
        draws = np.array([draw for block in nulls.values() for draw in block], dtype=float)
        results = tested(measures(target, age, cma, sizes), draws, self._network_null(study, networks))
        study.log({f"ctec/{r.measure}/{r.variant}": r.value for r in results.dropna(subset="value").itertuples()})
        features = pd.DataFrame({"feature": refits.features, "target": target.mean, "age": age.mean})
        features = features.join(features[["target", "age"]].rank(ascending=False).add_suffix("_rank"))
        shuffled = pd.DataFrame(shuffled_top_k(target.mean, age.mean, sizes, study.context.seed), sizes)
        found = [
            Text(_summary(results, name or "XGBoost", networks, refits)),
            Text(self._nulls_in_words(count, networks)),
            *result_blocks(results, features.sort_values("target_rank"), shuffled, study.data.target.name),
        ]
        methods = (
            f"Cross-task explanation concordance (CTEC) compared held-out TreeSHAP rankings across "
            f"{len(refits.age.folds)} folds and between {study.data.target.name} and age, with mean ranks for ties"
        ) + (f", and was tested by refitting both tasks under {count} permutations." if count else ".")
        return Section("Do the explanations agree?", "attribution", found, methods)

    def _trees(self, learners: Mapping[str, Learner]) -> tuple[str | None, Learner]:
        name = self.trees or next((name for name, learner in learners.items() if _ranks_features(learner)), None)
        return name, learners[name] if name else TabularLearner(features=self.features)

    def _refits(self, study: TrainedStudy, learner: Learner) -> TreeRefits:
        inner, split = able(learner, "trees")[0], replace(k_folds(study.split), repeats=1)
        on_age = TabularLearner(features=inner.features, boosting=inner.boosting, threads=inner.threads)
        target, age = (
            Task(own, data, make_folds(data.labels, data.target, split, study.context.seed))
            for own, data in ((learner, study.data), (on_age, with_age_as_target(study.data, self.age)))
        )
        return TreeRefits(target, age, list(feature_index([on_age], study.data.signal).index), study.context)

    def _agreement(self, study: TrainedStudy) -> tuple[list[str], dict[str, float]]:
        """The two networks and their CMA, or nothing."""
        means: dict[str, dict[str, float]] = {}
        for name in self.networks or [
            name for name, learner in study.learners.items() if able(learner, "channel_importance")
        ]:
            if len(means) < 2 and (mean := mean_importance(channel_records(study, name, self.gradients))):
                means[name] = mean
        return (list(means), channel_agreement(*means.values())) if len(means) == 2 else ([], {})

    def _affordable(self, refits: TreeRefits, workers: int) -> int:
        seconds = sum(
            task.learner.fit_seconds(len(task.data) - len(fold.test), task.data)
            for task in (refits.target, refits.age)
            for fold in task.folds
        )
        count = {"always": self.permutations, "never": 0, "auto": int(60 * self.budget / seconds)}[self.refit]
        count = min(count, self.permutations) if count >= LEAST_PERMUTATIONS else 0
        if count:
            log.info("Refitting CTEC's trees %d times: about %.0f s", count, max(1, count * seconds / workers))
        return count

    def _network_null(self, study: TrainedStudy, networks: Sequence[str]) -> list[dict[str, float]]:
        both = [Task(study.learners[name], study.data, study.folds) for name in networks]
        task = partial(permuted_agreement, both, study.context, self.gradients)
        tasks = {f"cma {number}": partial(task, number) for number in range(self.network_permutations if both else 0)}
        return list(study.compute(tasks, "Permuting CMA", networks).values())

    def _nulls_in_words(self, count: int, networks: Sequence[str]) -> str:
        text = "Correlated features make rankings agree even for targets that are noise, so 0 is not the chance level. "
        if not count:
            why = "refit is set to never" if self.refit == "never" else "refitting is over the budget"
            text += f"The trees' measures have no p-value, because {why} and no sound test does without it."
        else:
            limited = f" (the budget allows no more of the {self.permutations})" if count < self.permutations else ""
            text += f"The trees were refitted under {count} permutations{limited}."
        if networks and self.network_permutations:
            text += f" For CMA, both networks were retrained under {self.network_permutations} permutations."
        elif networks:
            text += " The networks were not retrained, so CMA has no p-value."
        return text + (" The composites' nulls hold CMA at its observed value." if networks and count else "")


def _ranks_features(learner: Learner) -> bool:
    """Every fold must give trees on the features themselves."""
    trees = able(learner, "trees")
    return trees == learner.leaves(False) and not any(inner.covariates() or inner.steps for inner in trees)


def _summary(results: pd.DataFrame, trees: str, networks: Sequence[str], refits: TreeRefits) -> str:
    rows, target = results[results.variant == "spearman"].set_index("measure"), refits.target.data

    def figure(measure: str) -> str:
        row = rows.loc[measure]
        null = "" if np.isnan(row.p_value) else f" ({row.null_mean:.2f} with a noise target, {p_text(row.p_value)})"
        return f"{row.value:.2f}{null}"

    text = (
        f"CTEC is {figure('CTEC, equal')}, from the trees of {trees} and the networks {' and '.join(networks)}. "
        if networks
        else f"CTEC is {figure('CTEC, without CMA')}, from the trees of {trees}. CMA would need two networks. "
    )
    return (
        f"{text}The rankings of {len(refits.features)} features for {target.target.name} and for age correlate at "
        f"{figure(CTC)}. {len(refits.age.data)} of {len(target)} subjects have an age."
    )
