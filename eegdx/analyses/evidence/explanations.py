"""The analysis that gives each test subject an evidence record and a checked text."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast, get_args

from eegdx.analyses.analysis import Analysis, StoredFold, TrainedStudy
from eegdx.analyses.evidence.findings import Explained, evidence_section
from eegdx.analyses.evidence.settings import EvidenceSettings, fusion_models
from eegdx.analyses.narration.narrator import Narration, Narrator, Writer
from eegdx.analyses.narration.prompts import Prompt
from eegdx.analyses.narration.record import Evidence
from eegdx.core.errors import UserError
from eegdx.core.findings import Section
from eegdx.core.io.files import write_text
from eegdx.core.progress import log, progress
from eegdx.core.words import first_few
from eegdx.data.dataset import Dataset
from eegdx.features import FeatureSet
from eegdx.learning import Learner
from eegdx.training import FusionLearner

Ablation = Literal["no_alignment", "no_quality_control", "plain_prompt"]
_RESULT_VERSION = 2
"""Raised when a fold's stored result gains a table, so that an older one is computed again."""


@dataclass(frozen=True, kw_only=True)
class Explanations(Analysis):
    """Finds the evidence for each test subject's prediction by a fusion model, and writes a text from it."""

    independent_tests = "The tests of links between biomarkers and the embedding"

    models: tuple[str, ...] = ()
    """By default, every fusion model that has biomarkers."""
    evidence: EvidenceSettings = EvidenceSettings()
    """How the evidence is found."""
    narrator: Narrator | None = None
    """The language model that writes the texts, by `class_path`. Null writes them from a template."""
    ablations: tuple[Ablation, ...] = ()
    """Each writes the texts again with one part removed, for comparison. `plain_prompt` needs a narrator."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        if not data.target.is_binary:
            raise UserError(
                f"Explanations compare cases with controls, and the target {data.target.name} does not have two "
                "classes. Choose two with data.select or data.merge, or set the analysis to null."
            )
        if self.narrator:
            self.narrator.check_trusted()
            self.narrator.check()
        for name, learner in fusion_models(self.models, learners).items():
            candidates = (learner.features or FeatureSet()).epoch_index(data.signal).name.tolist()
            if unknown := [linked for linked in self.evidence.linked_biomarkers if linked not in candidates]:
                raise UserError(
                    f"evidence.linked_biomarkers names {unknown[0]}, which is no candidate biomarker of {name}. "
                    f"Its candidates are {first_few(candidates, 6)}. To link those that it reads, set []."
                )

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        learners = fusion_models(self.models, study.learners)
        records_used = ["complete", *(name for name in dict.fromkeys(self.ablations) if name != "plain_prompt")]
        if self.narrator:
            self.narrator.check_trusted()  # `check` is skipped for an analysis that the study already holds.
        prompts = get_args(Prompt) if self.narrator and "plain_prompt" in self.ablations else ()
        writer = Writer(self.narrator, folder / "drafts", study.context.trainer)
        tables, explained = {}, []
        for model in learners:
            stored = {_basis_path(folder, model, s): s for s in study.stored(model)}
            tasks = {
                f"{model}/{path.name}/{_RESULT_VERSION}": partial(_study_fold, s, study.data, self.evidence, path)
                for path, s in stored.items()
            }
            results = study.compute(tasks, f"Evidence for {model}", [model])
            folds = {s.fold.index: results[key] for key, s in zip(tasks, stored.values(), strict=True)}
            tables[model] = {fold: result["tables"] for fold, result in folds.items()}
            subjects = [(fold, pair) for fold, result in folds.items() for pair in result["records"].items()]
            for fold, (subject, records) in progress(subjects, f"Texts for {model}", len(subjects)):
                complete = Evidence.from_plain(records["complete"])
                for variant in records_used:
                    given = Evidence.from_plain(records[variant])
                    explained.append(Explained(model, fold, subject, variant, given, complete, writer.narrate(given)))
                for prompt in prompts:
                    narration = writer.narrate(complete, prompt)
                    explained.append(Explained(model, fold, subject, prompt, complete, complete, narration))
        lines = [
            json.dumps(_record(e.model, e.fold, e.subject, study.data, e.evidence, e.narration)) + "\n"
            for e in explained
            if e.variant == "complete"
        ]
        write_text(folder / "explanations.jsonl", "".join(lines))
        if len(explained) > len(lines):
            write_text(folder / "ablations.jsonl", "".join(json.dumps(e.as_compared()) + "\n" for e in explained))
        section = evidence_section(self.evidence, self.narrator, learners, study.data.target, tables, explained)
        return replace(section, provisional=bool(self.narrator) and any(e.narration.draft is None for e in explained))

    def explain(self, model: str, stored: StoredFold, data: Dataset, folder: Path) -> Sequence[Mapping[str, Any]]:
        if "evidence" not in stored.learner.abilities() or model not in (self.models or [model]):
            return ()
        if not (path := _basis_path(folder, model, stored)).exists():
            raise UserError(f"The study holds no evidence for {model} yet. Run its `fit` command to the end.")
        from eegdx.analyses.evidence.subjects import new_subjects

        narrator = self.narrator and self.narrator.consented()
        if self.narrator and not narrator:
            log.warning(
                "The study names the language model at %r. A study may come from anyone, so eegdx does not use that "
                "model unasked, and writes the texts from the template. If you trust it, give its name after --allow.",
                self.narrator.origin,
            )
        elif narrator:
            narrator.check()
        writer = Writer(narrator, trainer=stored.context.trainer)
        return [
            _record(model, stored.fold.index, subject, data, evidence, writer.narrate(evidence))
            for subject, evidence in new_subjects(stored, data, self.evidence, path).items()
        ]


def _study_fold(stored: StoredFold, data: Dataset, settings: EvidenceSettings, path: Path) -> dict[str, Any]:
    from eegdx.analyses.evidence.subjects import study_fold  # Only a fold that is not yet done needs torch.

    return study_fold(stored, data, settings, path)


def _basis_path(folder: Path, model: str, stored: StoredFold) -> Path:
    """The name holds a digest of the head's weights, so a retrained model never gets the old model's evidence."""
    head = cast(FusionLearner, stored.learner).head_digest(stored.folder)
    return folder / "frozen" / model / f"{stored.fold.index}-{head}.npz"


def _record(
    model: str, fold: int, subject: str, data: Dataset, evidence: Evidence, narration: Narration
) -> dict[str, Any]:
    return {
        "model": model,
        "subject": subject,
        "fold": fold,
        "probability": evidence.probability,
        "positive_class": data.target.classes[1],
        "evidence": asdict(evidence),
        "text": narration.text,
        "source": narration.source,
        "problems": list(narration.problems),
    }
