"""The analysis that explains every model that it can."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.attribution import blocks
from eegdx.analyses.attribution.ensembles import ensemble_blocks, members_of
from eegdx.analyses.attribution.importances import (
    channel_records,
    feature_records,
    features_table,
    importance_index,
    mean_importance,
    method_of,
    of_commonest_method,
)
from eegdx.analyses.attribution.patterns import pattern_blocks
from eegdx.analyses.attribution.screening import screen
from eegdx.analyses.models import able, chosen_models
from eegdx.core.config.components import Component
from eegdx.core.errors import UserError, require
from eegdx.core.findings import Block, Section, Text
from eegdx.data.dataset import Dataset
from eegdx.learning import Learner
from eegdx.learning.importance import INTEGRATED_GRADIENTS, PATTERNS, TREE_SHAP, ChannelRecord, Gradients
from eegdx.learning.protocols import averaged_members

_TITLE = "What the models used"
_OTHER_KIND = "tuning chose another kind of model there, whose importances are on another scale"
_OF_ENSEMBLES = (
    "An ensemble was explained by the mean of its members' shares of importance, weighted by each member's share of "
    "the variance of the ensemble's predictions."
)


@dataclass(frozen=True, kw_only=True)
class Attribution(Analysis):
    """Shows which channels and features each model relies on.

    It uses TreeSHAP and screening for trees, patterns for linear models, and Integrated Gradients for networks.
    """

    models: tuple[str, ...] = ()
    """The models to explain. By default, all that can be explained."""
    gradients: Gradients = Gradients()
    """How Integrated Gradients are computed for networks."""
    screening: tuple[int, ...] = (10, 20, 30, 50)
    """Small models are trained on each of these numbers of top features. An empty list leaves that out."""

    def __post_init__(self) -> None:
        require("screening", list(self.screening), min(self.screening, default=1) >= 1, "feature counts from 1 up")

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        for name in self.models and chosen_models(self.models, learners):
            members = [learners[member] for member in members_of(name, learners)]
            if not any(able(member, "feature_importance") or able(member, "channel_importance") for member in members):
                raise UserError(
                    f"Attribution cannot explain {name}, because {_why_unexplained(learners[name])}. "
                    "Take it out of the analysis's models."
                )

    def callbacks(
        self, model: str, learners: Mapping[str, Learner], folders: Mapping[str, Path]
    ) -> Sequence[Component]:
        names = [name for name, learner in self._chosen(learners).items() if able(learner, "channel_importance")]
        places = {"folder": folders[model], "partners": {name: folders[name] for name in names if name != model}}
        return (
            [Component("eegdx.training.AgreementCallback", asdict(self.gradients) | places)] if model in names else []
        )

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        features, channels, notes = self._explained(study)
        if not (features or channels):
            return Section(_TITLE, "attribution", notes or [Text("The study has no model to explain.")])
        found: list[Block] = [blocks.caution(study, [*features, *channels]), *notes]
        ensembles = self._ensembles(study.learners, {*features, *channels})
        for model in ensembles:
            found += ensemble_blocks(study, model, features, channels)
        for model, table in features.items():
            is_linear = table.attrs["method"] == PATTERNS
            found += pattern_blocks(model, table, study.data) if is_linear else blocks.feature_blocks(model, table)
        found += blocks.channel_blocks(features, channels, study.data.signal)
        if len(channels) > 1:
            agreement = blocks.agreement_table(channels)
            found += blocks.agreement_blocks(agreement, channels)
            study.log({f"cma/{r.model}/{r.partner}/{r.fold}": r.spearman for r in agreement.itertuples()})
        self._record_channels(study, channels)
        sizes: set[int] = set()
        for model in (name for name in features if self.screening and able(study.learners[name], "trees")):
            if screened := screen(study, model, sorted(set(self.screening))):
                scores, chosen = screened
                labelled = chosen.merge(features[model][["feature", "label"]], how="left")
                found += blocks.screening_blocks(study, model, scores, labelled)
                sizes |= set(screened[0].k)
            else:
                least = min(self.screening)
                found.append(Text(f"Screening skips {model}: it needs trees on over {least} features in every fold."))
        used = [*(table.attrs["method"] for table in features.values()), *map(method_of, channels.values())]
        methods = self._methods(used, len(channels), sorted(sizes), study.data.target.is_regression)
        if ensembles:
            methods += f" {_OF_ENSEMBLES}"
        return Section(_TITLE, "attribution", found, methods)

    def _chosen(self, learners: Mapping[str, Learner]) -> dict[str, Learner]:
        named = [name for name in learners if not self.models or name in self.models]
        chosen = {*named, *(member for name in named for member in members_of(name, learners))}
        return {name: learner for name, learner in learners.items() if name in chosen}

    def _ensembles(self, learners: Mapping[str, Learner], explained: set[str]) -> list[str]:
        """The chosen ensembles that have a member among the `explained` models."""
        ensembles = [name for name in self._chosen(learners) if averaged_members(name, learners)]
        return [name for name in ensembles if explained & members_of(name, learners).keys()]

    def _explained(
        self, study: TrainedStudy
    ) -> tuple[dict[str, pd.DataFrame], dict[str, list[ChannelRecord | None]], list[Text]]:
        """The tables by feature and the records by channel of each model, and a note on what is left out."""
        features, channels, notes, data = {}, {}, [], study.data
        for name, learner in self._chosen(study.learners).items():
            if averaged_members(name, study.learners):
                continue  # The notes on its members say what is left out of it.
            every = feature_records(study, name) if able(learner, "feature_importance") else []
            by_feature = of_commonest_method(every)
            records = channel_records(study, name, self.gradients) if able(learner, "channel_importance") else []
            if by_feature:
                features[name] = features_table(by_feature, importance_index(learner, data.signal), data.target)
            if mean_importance(records):
                channels[name] = records
            failures = [record["failure"] for record in records if record and record["failure"]]
            if len(by_feature) < len(every):
                failures.append(_OTHER_KIND)
            left = len(study.folds) - len(by_feature) - sum(bool(record and record["importance"]) for record in records)
            if left > 0:
                where = f" in {left} of {len(study.folds)} folds" if left < len(study.folds) else ""
                reason = failures[0] if failures else _why_unexplained(learner)
                notes.append(Text(f"The model {name} is skipped{where}, because {reason}."))
        return features, channels, notes

    def _record_channels(self, study: TrainedStudy, channels: Mapping[str, Sequence[ChannelRecord | None]]) -> None:
        """A callback knew only the partners that had finished before it, and one may have been trained anew since."""
        for model, records in channels.items():
            study.log({f"ig/{model}/{channel}": value for channel, value in mean_importance(records).items()})
            for number, (stored, own) in enumerate(zip(study.stored(model), records, strict=True)):
                if own:
                    partners = {name: theirs[number] for name, theirs in channels.items() if name != model}
                    self.gradients.agreement(own, partners, stored.folder)

    def _methods(self, used: Sequence[str], networks: int, sizes: Sequence[int], regression: bool) -> str:
        cap, others = self.gradients.epochs_per_subject, sorted({*used} - {TREE_SHAP, INTEGRATED_GRADIENTS, PATTERNS})
        sentences = {
            "Trees were explained by mean absolute TreeSHAP values on each fold's test subjects.": TREE_SHAP in used,
            "Linear models were explained by their activation patterns (Haufe et al., 2014): how each feature varies "
            "with the model's output among each fold's training subjects.": PATTERNS in used,
            "Networks were explained by mean absolute Integrated Gradients per channel, from the training mean, on "
            f"{f'up to {cap}' if cap else 'all'} epochs of each test subject, with completeness checked to "
            f"{100 * self.gradients.tolerance:g}%.": INTEGRATED_GRADIENTS in used,
            f"Other models were explained by {', '.join(others)}.": others,
            "Agreement between models is the rank correlation of their channel importances.": networks > 1,
            f"{'Ridge' if regression else 'Logistic'} regression and XGBoost were refitted on the "
            f"{', '.join(map(str, sizes))} features ranked highest by TreeSHAP in each training set.": sizes,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _why_unexplained(learner: Learner) -> str:
    if learner.averages:
        return "it averages models that are not explained themselves"
    return "it gives no importances, unlike trees, linear models and networks"
