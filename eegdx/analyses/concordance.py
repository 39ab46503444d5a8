"""Cross-task explanation concordance (CTEC): do explanations hold across folds, tasks and architectures?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.attribution.importances import channel_records, explained, mean_importance
from eegdx.analyses.attribution.trees_and_networks import ChannelMap, ChannelMaps, trees_and_networks_blocks
from eegdx.analyses.brain_age import k_folds, with_age_as_target
from eegdx.analyses.models import able, chosen_models, feature_index
from eegdx.core.errors import UserError, require
from eegdx.core.figures import CHANCE, COLOURS, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.progress import log
from eegdx.core.words import p_text
from eegdx.data.dataset import Dataset
from eegdx.evaluation.concordance import (
    CORRELATIONS,
    against_null,
    composites,
    rank_correlation,
    shuffled_top_k,
    stability,
    top_k,
)
from eegdx.evaluation.splits import Fold, split_dataset
from eegdx.evaluation.weighted import Floats
from eegdx.features import FeatureSet
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import fit_folds
from eegdx.learning.importance import Gradients, channel_agreement
from eegdx.tabular import TabularLearner

KEYS = ["measure", "variant"]
WTS_TARGET, WTS_AGE, CTC, CMA, OVERLAP, UNION = "WTS target", "WTS age", "CTC", "CMA", "top-k overlap", "top-k union"


@dataclass(frozen=True, eq=False)
class Importances:
    """The feature importances of one task, with a row per fold and a column per feature."""

    by_fold: Floats

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.by_fold.mean(axis=0))

    @cached_property
    def stability(self) -> dict[str, float]:
        return {method: stability(self.by_fold, method) for method in CORRELATIONS}


def measures(
    target: Importances, age: Importances, cma: Mapping[str, float], sizes: Sequence[int]
) -> dict[tuple[str, str], float]:
    """Every value of the analysis, by its measure and its variant, which is a kind of correlation or a value of k."""
    found: dict[tuple[str, str], float] = {}
    for method in CORRELATIONS:
        parts = {WTS_TARGET: target.stability[method], WTS_AGE: age.stability[method]}
        parts[CTC] = rank_correlation(target.mean, age.mean, method)
        weighted = composites(parts[WTS_TARGET], parts[WTS_AGE], parts[CTC], cma.get(method))
        parts |= {CMA: cma[method]} if cma else {}
        parts |= {f"CTEC, {weighting}": value for weighting, value in weighted.items()}
        found |= {(name, str(method)): value for name, value in parts.items()}
    for k in sizes:
        top = top_k(target.mean, age.mean, k)
        found |= {(OVERLAP, str(k)): top["overlap"], (UNION, str(k)): top["union"]}
    return found


def null_measures(
    observed: tuple[Importances, Importances],
    noise: tuple[Importances, Importances],
    cma: Mapping[str, float],
    sizes: Sequence[int],
) -> list[list[float]]:
    """From one refit of both tasks on permuted subjects: the `measures` if the target, age, or both are noise."""
    pairs = ((noise[0], observed[1]), (observed[0], noise[1]), noise)
    return [list(measures(*pair, cma, sizes).values()) for pair in pairs]


def tested(observed: Mapping[tuple[str, str], float], nulls: Floats, cma_null: Sequence[Mapping]) -> pd.DataFrame:
    """Each observed value beside its null. `nulls` has the shape (permutations, 3, measures), and may be empty.

    A measure of both tasks gets the largest of the three p-values. Age always leaves a trace in the EEG, and that
    alone must not make a meaningless target look concordant.
    """
    rows = []
    for column, ((measure, variant), value) in enumerate(observed.items()):
        own = {WTS_TARGET: [0], WTS_AGE: [1]}.get(measure, [0, 1, 2])
        draws = [nulls[:, null, column] for null in own] if len(nulls) else []
        if measure == CMA:
            draws = [np.array([draw[variant] for draw in cma_null])] if cma_null else []
        rows.append({"measure": measure, "variant": variant, "value": value} | against_null(value, draws))
    return pd.DataFrame(rows, columns=[*KEYS, "value", "null_mean", "null_low", "null_high", "p_value"])


@dataclass(frozen=True)
class Task:
    learner: Learner
    data: Dataset
    folds: Sequence[Fold]


@dataclass(frozen=True)
class TreeRefits:
    """Fits and explains the trees of both tasks. `target` holds every subject, and `age` those who have an age."""

    target: Task
    age: Task
    features: Sequence[str]
    channels: Sequence[str]
    """The channel of each feature, as in the feature index."""
    context: FitContext

    def importances(self, permutation: int | None = None) -> tuple[Importances, Importances]:
        recordings = _shuffled(self.target.data, self.context.seed, permutation).recordings
        return self._explained(self.target, recordings), self._explained(self.age, recordings)

    def observed(self) -> list[np.ndarray]:
        return [task.by_fold for task in self.importances()]

    def nulls(
        self, observed: tuple[Importances, Importances], cma: Mapping[str, float], sizes: Sequence[int], block: range
    ) -> list[list[list[float]]]:
        return [null_measures(observed, self.importances(number), cma, sizes) for number in block]

    def channel_map(self, permutation: int | None = None) -> ChannelMap:
        """Refits the trees of the target alone."""
        recordings = _shuffled(self.target.data, self.context.seed, permutation).recordings
        return self.by_channel(self._explained(self.target, recordings))

    def by_channel(self, importances: Importances) -> ChannelMap:
        """Sums the features of each channel. A feature of a region or of a pair of channels counts for none."""
        owners = np.array(self.channels)
        return {name: float(importances.mean[owners == name].sum()) for name in self.target.data.signal.ch_names}

    def _explained(self, task: Task, recordings: Mapping) -> Importances:
        data, rows = replace(task.data, recordings=recordings), []
        for fitted in fit_folds([task.learner], data, task.folds, self.context):
            used = found.values if (found := fitted.model.innermost().feature_importance(fitted.test)) else {}
            rows.append([used.get(name, 0.0) for name in self.features])
        return Importances(np.array(rows))


def refitted_maps(
    trees: TreeRefits, networks: Mapping[str, Task], settings: Gradients, permutation: int | None
) -> ChannelMaps:
    """Trains the trees and every network under the same permutation, and gives their importances by channel."""
    maps: dict[str, ChannelMap] = {}
    for name, task in networks.items():
        data = _shuffled(task.data, trees.context.seed, permutation)
        fits = fit_folds([task.learner], data, task.folds, trees.context)
        maps[name] = mean_importance([explained(fitted.model, fitted.test, settings) for fitted in fits])
    return ChannelMaps(trees=trees.channel_map(permutation), networks=maps)


def _cma(maps: Mapping[str, ChannelMap]) -> dict[str, float]:
    """Empty unless there are two networks."""
    return channel_agreement(*maps.values()) if len(maps) == 2 else {}


def _shuffled(data: Dataset, seed: int, permutation: int | None) -> Dataset:
    """Shuffles the recordings among the subjects. Target, age and folds keep their links, and lose that to the EEG."""
    if permutation is None:
        return data
    subjects = sorted(data.subjects)
    order = np.random.default_rng([seed, permutation]).permutation(len(subjects))
    return replace(data, recordings={s: data.recordings[subjects[n]] for s, n in zip(subjects, order, strict=True)})


LEAST_PERMUTATIONS = 19
_BLOCK = 5


@dataclass(frozen=True, kw_only=True)
class Concordance(Analysis):
    """Compares TreeSHAP rankings across folds and between the target and age, and channel rankings between models."""

    independent_tests = "The permutations of CTEC"

    age: str = "age"
    """The column that holds the age."""
    trees: str | None = None
    """The tree model to explain. Null is the first that sees only EEG features, or else XGBoost on `features`."""
    networks: tuple[str, ...] = ()
    """The two networks to compare with each other and with the trees. By default the study's first two."""
    features: FeatureSet | None = None
    """The features of that XGBoost model. Null takes the study's."""
    gradients: Gradients = Gradients()
    """How Integrated Gradients are computed for the networks."""
    top: tuple[int, ...] = (10, 20, 50, 100, 200)
    """The numbers of top features at which two rankings are compared, each 2 or more."""
    permutations: int = 199
    """The number of shuffles for the p-values. Each refits the trees on every fold."""
    refit: Literal["auto", "always", "never"] = "auto"
    """`always` runs all the permutations and `never` none. `auto` runs as many as fit the `budget`."""
    budget: float = 5.0
    """The time that `auto` may spend on refitting the trees, in minutes of one core."""
    network_permutations: int = 0
    """Permutations that test agreement over channels. Each trains the networks on every fold, whatever the budget."""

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
        name, learner = self._trees(study.learners)
        refits, models = self._refits(study, learner), [name] if name else []
        sizes = [k for k in sorted(set(self.top)) if k < len(refits.features)]
        [arrays] = study.compute({"importances": refits.observed}, "TreeSHAP of both tasks", models).values()
        target, age = (Importances(np.array(by_fold)) for by_fold in arrays)
        maps = self._network_maps(study)
        cma = _cma(maps)
        networks = list(maps) if cma else []
        count = self._affordable(refits, study.workers)
        task = partial(refits.nulls, (target, age), cma, sizes)
        blocks = [range(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK)]
        nulls = study.compute({f"null {b}": partial(task, b) for b in blocks}, "Permuting CTEC", [*models, *networks])
        draws = np.array([draw for block in nulls.values() for draw in block], dtype=float)
        permuted = self._permuted_maps(study, refits, models, list(maps))
        cma_null = [_cma(draw["networks"]) for draw in permuted if all(draw["networks"].values())] if cma else []
        results = tested(measures(target, age, cma, sizes), draws, cma_null)
        study.log({f"ctec/{r.measure}/{r.variant}": r.value for r in results.dropna(subset="value").itertuples()})
        features = pd.DataFrame({"feature": refits.features, "target": target.mean, "age": age.mean})
        features = features.join(features[["target", "age"]].rank(ascending=False).add_suffix("_rank"))
        shuffled = pd.DataFrame(shuffled_top_k(target.mean, age.mean, sizes, study.context.seed), sizes)
        found = [
            Text(_in_words(results, name or "XGBoost", networks, refits)),
            Text(self._nulls_in_words(count, networks)),
            *result_blocks(results, features.sort_values("target_rank"), shuffled, study.data.target.name),
            *trees_and_networks_blocks(
                name or "XGBoost", ChannelMaps(trees=refits.by_channel(target), networks=maps), permuted
            ),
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
        inner = able(learner, "trees")[0]
        on_age = TabularLearner(features=inner.features, boosting=inner.boosting, shrink=False, threads=inner.threads)
        target, age = (
            Task(own, data, split_dataset(data, replace(k_folds(study.split, data), repeats=1), study.context.seed))
            for own, data in ((learner, study.data), (on_age, with_age_as_target(study.data, self.age)))
        )
        index = feature_index([on_age], study.data.signal)
        return TreeRefits(target, age, list(index.index), list(index["channel"]), study.context)

    def _network_maps(self, study: TrainedStudy) -> dict[str, ChannelMap]:
        """The channel importances of up to two networks."""
        means: dict[str, ChannelMap] = {}
        for name in self.networks or [
            name for name, learner in study.learners.items() if able(learner, "channel_importance")
        ]:
            if len(means) < 2 and (mean := mean_importance(channel_records(study, name, self.gradients))):
                means[name] = mean
        return means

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

    def _permuted_maps(
        self, study: TrainedStudy, refits: TreeRefits, trees: Sequence[str], networks: Sequence[str]
    ) -> list[ChannelMaps]:
        fits = {name: Task(study.learners[name], study.data, study.folds) for name in networks}
        task = partial(refitted_maps, refits, fits, self.gradients)
        tasks = {f"maps {number}": partial(task, number) for number in range(self.network_permutations if fits else 0)}
        return list(study.compute(tasks, "Permuting the networks", [*trees, *networks]).values())

    def _nulls_in_words(self, count: int, networks: Sequence[str]) -> str:
        text = "Correlated features make rankings agree even when the target is noise, so 0 is not the chance level. "
        if not count:
            why = "refit is set to never" if self.refit == "never" else "refitting is over the budget"
            text += f"The trees' measures have no p-value, because {why}, and a valid test needs refits."
        else:
            limited = f" (the budget allows no more of the {self.permutations})" if count < self.permutations else ""
            text += f"The trees were refitted under {count} permutations{limited}."
        if networks and self.network_permutations:
            text += f" For CMA, both networks were retrained under {self.network_permutations} permutations."
        elif networks:
            text += " The networks were not retrained, so CMA has no p-value."
        return text + (" In the null of CTEC, CMA stays at its observed value." if networks and count else "")


def _ranks_features(learner: Learner) -> bool:
    """Whether every fold gives trees that read the EEG features themselves, with no covariate or selector."""
    trees = able(learner, "trees")
    return trees == learner.leaves(False) and not any(inner.covariates() or inner.steps for inner in trees)


def _in_words(results: pd.DataFrame, trees: str, networks: Sequence[str], refits: TreeRefits) -> str:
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


def result_blocks(results: pd.DataFrame, features: pd.DataFrame, shuffled: pd.DataFrame, target: str) -> list[Block]:
    """`shuffled` holds, by k, what unrelated rankings give for `overlap` and `union`."""
    is_top = results.measure.isin([OVERLAP, UNION])
    components = results[~is_top].rename(columns={"variant": "correlation"})
    caption = (
        f"WTS: how alike the folds rank the features. CTC: how alike {target} and age rank them. CMA: how alike two "
        "networks rank the channels. CTEC combines these under each weighting."
    )
    blocks: list[Block] = [
        _components(components, features, target),
        Table("ctec", caption, components, columns=["measure", "correlation", "value", "null_mean", "p_value"]),
    ]
    if is_top.any():
        curves = results[is_top].rename(columns={"variant": "k"}).astype({"k": int})
        unrelated = shuffled.rename(columns={"overlap": OVERLAP, "union": UNION})
        blocks.append(_curves(curves.assign(unrelated=[unrelated.loc[r.k, r.measure] for r in curves.itertuples()])))
    return blocks


def _components(components: pd.DataFrame, features: pd.DataFrame, target: str) -> Plot:
    figure, (left, right) = new_figure(2, size=(4.6, 3.6))
    rows = components[components.correlation == "spearman"]
    places = np.arange(len(rows))
    left.barh(places, rows.value, height=0.6, label="observed")
    if rows.null_mean.notna().any():
        left.hlines(places, rows.null_low, rows.null_high, color="black", linewidth=1)
        left.scatter(rows.null_mean, places, color="black", s=12, zorder=3, label="with a noise target (95%)")
        left.legend(frameon=False, fontsize=8, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    left.set_yticks(places, rows.measure)
    left.set(xlabel="Spearman's ρ", ylim=(len(rows) - 0.5, -0.5))
    right.scatter(features.target_rank, features.age_rank, s=6, alpha=0.5, color=COLOURS[2], linewidths=0)
    right.set(xlabel=f"Rank for {target}", ylabel="Rank for age")
    caption = "CTEC's components, and each feature's rank in both tasks. Unused features share the last rank."
    return Plot("features", caption, figure, features)


def _curves(curves: pd.DataFrame) -> Plot:
    figure, axes = new_figure(2)
    labels = {OVERLAP: "Share of the top k in both tasks", UNION: "Spearman's ρ over both top lists"}
    for ax, (measure, label) in zip(axes, labels.items(), strict=True):
        rows = curves[curves.measure == measure]
        ax.plot(rows.k, rows.value, marker="o", label="observed")
        if rows.null_mean.notna().any():
            ax.fill_between(rows.k, rows.null_low, rows.null_high, color="0.85", label="with a noise target (95%)")
        ax.plot(rows.k, rows.unrelated, label="unrelated rankings", **CHANCE)
        ax.set(xlabel="k", ylabel=label, xscale="log")
        ax.set_xticks(rows.k, rows.k)
        ax.minorticks_off()
    axes[0].legend(frameon=False, fontsize=8)
    caption = (
        "Agreement among the k most important features. Choosing the two lists makes ρ negative even for unrelated "
        "rankings, so read it against the dotted line and not against 0."
    )
    return Plot("top_k", caption, figure, curves)
