"""Write a study's models to a folder that can be sent to another lab."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from eegdx.core.config.components import only_from
from eegdx.core.config.settings import describe
from eegdx.core.config.walk import parts, rebuilt
from eegdx.core.errors import UserError
from eegdx.core.io.files import digest, read_json, write_json, write_text
from eegdx.data.tables.sheet import column_key
from eegdx.data.variables import role_of
from eegdx.learning import Model
from eegdx.report.facts import ModelFacts, model_card
from eegdx.study.deploy.bundle import ModelBundle
from eegdx.study.deploy.destinations import CARD, EXPORTING, check_destination, writing
from eegdx.study.deploy.networks import CARD_SECTION, require_onnx, write_onnx
from eegdx.study.deploy.sources import EXPORT, Choice, StudyBundle, open_bundle
from eegdx.study.steps.norms import save_norms
from eegdx.study.steps.references import load_profile, load_references, reference_path, save_profile
from eegdx.study.store.folder import StudyFolder
from eegdx.study.store.migrations import FORMAT
from eegdx.tabular.sharing import rarest_categories

_DATA_KEYS = (
    *("channels", "channel_map", "montage", "units", "skip_annotations", "sfreq", "encoding", "pattern", "columns"),
    *("target", "conditions", "events", "merge", "categorical", "missing", "label_per", "visits", "check_conditions"),
    "event_window",
    *("baseline", "follow_up"),
)
"""The `data` settings that `predict` needs. The others are left out, since they can name paths and subjects."""
_PATH = re.compile(r"[/~]|\.\.?/|[A-Za-z]:[/\\]|\\\\|.*[/\\].*\.[A-Za-z]\w{0,10}$")
"""Text that starts like a path or ends in a file's name. A ratio such as theta/beta does neither."""
_FEWEST_LEFT_OUT = 3


@dataclass(frozen=True)
class Shareable:
    """The part of a bundle that may leave the lab."""

    bundle: ModelBundle
    facts: ModelFacts
    config: dict[str, Any]
    models: Mapping[str, Sequence[Model]]

    @classmethod
    def of(cls, bundle: ModelBundle) -> Self:
        """Raises `UserError` if the models would reveal people. Those of an export have passed these checks."""
        if not isinstance(bundle, StudyBundle):
            models = {name: [stored.model() for stored in bundle.stored(name)] for name in bundle.facts.models}
            return cls(bundle, _facts(bundle), _config(bundle), models)
        _check_folds(bundle)
        config = _config(bundle)
        return cls(bundle, _facts(bundle), config, {name: _shareable(bundle, name) for name in bundle.facts.models})

    def write_models(self, folder: Path) -> None:
        """Write `folds/` and `reference/`."""
        source, folds = self.bundle.folder.path, self.facts.folds
        for name, by_fold in self.models.items():
            for index, model in zip(folds, by_fold, strict=True):
                fold_folder = StudyFolder(folder).fold(name, index)
                fold_folder.mkdir(parents=True)
                model.save(fold_folder)
        for index, reference in zip(folds, load_references(source, folds), strict=False):
            reference.save(reference_path(folder, index))
        if profile := load_profile(source):
            save_profile(folder, profile)
        self.bundle.origin.save(folder)
        save_norms(folder, self.bundle.norms())
        self.bundle.group_scores().save(folder)

    def content(self, key: str) -> dict[str, Any]:
        """That of `model.json`. Only a folder with the same `key` may replace it."""
        return {"format": FORMAT, "study": key, "facts": describe(self.facts), "config": self.config}


def export(
    source: Path,
    out: Path,
    fold: int | None = None,
    models: Sequence[str] = (),
    allow: Collection[str] = (),
    onnx: bool = False,
) -> Path:
    """Write the export and return the path of its model card. If it is refused, nothing is written."""
    if onnx:
        require_onnx()
    bundle = open_bundle(source, Choice(fold, models, allow))
    if not isinstance(bundle, StudyBundle):
        raise UserError(f"{source} is an exported model already. Copy the folder, or export from the study.")
    check_destination(out, EXPORTING)
    study = digest(["export", bundle.identity])  # The id itself orders the report's pseudonyms.
    _check_replaceable(out, study)
    with only_from(allow):
        shareable = Shareable.of(bundle)
    checked = bool(load_references(source, bundle.facts.folds))
    with writing(out, EXPORTING) as folder:
        shareable.write_models(folder)
        card = model_card(shareable.facts, load_profile(source), checked)
        if onnx:
            with only_from(allow):
                write_onnx(shareable.models, shareable.facts, folder)
            card += CARD_SECTION
        write_text(folder / CARD, card)
        write_json(folder / EXPORT, shareable.content(study))
    return out / CARD


def _check_replaceable(out: Path, study: str) -> None:
    """Refuse to replace another study's export, which may be the only copy of its models."""
    if (out / EXPORT).exists() and read_json(out / EXPORT, "Give a new folder.").get("study") != study:
        raise UserError(f"{out} holds the export of another study, which would be lost. Give a new folder.")


def _check_folds(bundle: ModelBundle) -> None:
    fewest = min(len(bundle.known.people(fold.test)) for fold in bundle.folds)
    if len(bundle.folds) > 1 and fewest < _FEWEST_LEFT_OUT:
        raise UserError(
            f"A fold of this study leaves out only {fewest} subject(s), whose values could be worked out from the "
            "differences between the folds' means. Export the models of one fold, as with --fold 0."
        )
    # Each fold's mean is an equation for the subjects' values, and repeats can add up to enough of them.
    count = len(bundle.known.everyone())
    if len(bundle.folds) * _FEWEST_LEFT_OUT > count:
        raise UserError(
            f"This study has {len(bundle.folds)} folds for {count} subjects, whose values could be worked out from "
            "so many means. Export the models of one fold, as with --fold 0."
        )


def _shareable(bundle: ModelBundle, name: str) -> list[Model]:
    models = [stored.model() for stored in bundle.stored(name)]
    try:
        shared = [model.for_export() for model in models]
        if bundle.covariates(name):
            _check_categories(bundle, shared)
        return shared
    except UserError as error:
        others = [other for other in bundle.facts.models if other != name]
        remedy = f"Choose others with --model: {', '.join(others)}." if others else "Train trees or a linear model."
        raise UserError(f"The model {name} cannot be exported. {error} {remedy}") from error


def _check_categories(bundle: ModelBundle, models: Sequence[Model]) -> None:
    """Refuse categories that could identify people.

    A model keeps their names, and residualising keeps each one's mean of every feature.
    """
    for fold, model in zip(bundle.folds, models, strict=True):
        count = len(bundle.known.people(fold.train + fold.validation))
        for column, share in rarest_categories(model):
            if column_key(column) == column_key(bundle.config.split.group or "") and role_of(column) != "site":
                raise UserError(f"It keeps the name of every {column}, which could identify people.")
            if round(share * count) < _FEWEST_LEFT_OUT:
                raise UserError(
                    f"It keeps what it learned of a {column} that fewer than {_FEWEST_LEFT_OUT} training subjects have."
                )


def _facts(bundle: ModelBundle) -> ModelFacts:
    facts = bundle.facts
    scores = tuple(row for row in facts.scores if row["model"] in facts.models)
    return replace(facts, external=facts.evaluations(), scores=scores, thresholds=bundle.thresholds)


def _config(bundle: ModelBundle) -> dict[str, Any]:
    config, learners = bundle.config, bundle.config.learners()
    data = {key: value for key, value in describe(config.data).items() if key in _DATA_KEYS}
    fixed_part = re.sub(r"(\{\w+\}|\*)[/\\]", "", data["pattern"])
    if re.search(r"[/\\]", fixed_part):
        del data["pattern"]  # It names a folder.
    models = {}
    for name in bundle.facts.models:
        models[name] = rebuilt(describe(learners[name], results_only=True), _for_predicting)
        if path := next(_paths(models[name]), None):
            raise UserError(
                f"The settings of the model {name} hold the path {path}, and an export holds none. Choose other models "
                "with --model, or train this one without it."
            )
    return {
        "seed": config.seed,
        "threads": config.threads,
        "cleaning": describe(config.cleaning),
        "clinical": describe(config.clinical),
        "data": data,
        "split": {"group": config.split.group},
        "models": models,
    }


def _for_predicting(part: Any) -> Any:
    """Drop a learner's arguments for the Trainer, which only training needs and which can name folders."""
    arguments = part.get("init_args") if isinstance(part, Mapping) else None
    if not isinstance(arguments, Mapping):
        return part
    return {**part, "init_args": {key: value for key, value in arguments.items() if key != "trainer"}}


def _paths(settings: Any) -> Iterator[str]:
    if isinstance(settings, str) and _PATH.match(settings):
        yield settings
    for part in parts(settings).values():
        yield from _paths(part)
