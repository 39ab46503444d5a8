"""A study folder as a report, as lines for the terminal, and as a tracked summary. It loads no model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from eegdx.analyses.significance import chance_verdict, describe_tests
from eegdx.core.config.settings import describe
from eegdx.core.findings import Plot, Section, Table, Verdict
from eegdx.core.io.csv import read_csv
from eegdx.core.io.durable import file_digest
from eegdx.core.io.files import digest, locked, write_text
from eegdx.core.small_cells import FEWEST_PEOPLE
from eegdx.core.words import capitalised, listed
from eegdx.data.variables import variable_name
from eegdx.evaluation.predictions import Predictions
from eegdx.report.conclusion import StudyEvidence
from eegdx.report.external import INSIDE, ExternalResult, Records, score_records, side_by_side
from eegdx.report.facts import ModelFacts
from eegdx.report.headline import OWN_VERDICT, SIMULATED_LINE, Headline, aim, headline_rows, headline_text, legend
from eegdx.report.page import Page, in_order, render, write_pseudonyms
from eegdx.report.sections.cohort import Audited, audit_verdicts, cohort_sections, cohort_sentence, exclusion_lines
from eegdx.report.sections.groups import group_blocks
from eegdx.report.sections.methods import methods_section
from eegdx.report.sections.performance import chance_block, performance_section
from eegdx.report.storage import SECTION, StoredSection, finished, load_section, save_sections
from eegdx.results.sharing import shared_scores
from eegdx.study.steps.clinical_results import clinical_sections, reference_headline
from eegdx.study.steps.describing import load_description
from eegdx.study.store.adoption import start_ledger
from eegdx.study.store.external_results import external_results
from eegdx.study.store.folder import CHANCE, CLINICAL, DESCRIPTION, GROUP_SCORES, MANIFEST, StudyFolder
from eegdx.study.tracking import Tracker, tracked_image


def write_report(folder: StudyFolder, show_ids: bool = False, force: bool = False) -> None:
    manifest = folder.manifest()
    with locked(folder.path):
        start_ledger(folder)
        analyses = _analysis_sections(folder)
        sources = [folder.path / name for name in (MANIFEST, "recordings.csv", "audit.csv", "metrics.csv")]
        sources += [folder.path / CHANCE, folder.path / "confounds.csv", *(folder.path / name for name in CLINICAL)]
        sources += [section.folder / SECTION for section in analyses]
        sources.append(folder.path / DESCRIPTION)
        external = external_results(folder)
        inputs = digest(
            [show_ids, FEWEST_PEOPLE, [file_digest(path) for path in sources if path.exists()], describe(external)]
        )
        if not force and folder.is_current("report", inputs, ["report.html", "report/pseudonyms.csv"]):
            return
        recordings, metrics, evidence = folder.table("recordings"), _metrics(folder), _evidence(folder)
        description = load_description(folder)
        own = cohort_sections(recordings, _audited(folder), manifest.labels, manifest.signal, description, show_ids)
        if metrics is not None:
            own |= {"performance": _performance(folder, metrics, show_ids)} | clinical_sections(folder)
        sections = in_order([*save_sections(own, folder.path / "report", manifest.simulated), *analyses])
        provenance = {"Seed": str(manifest.cohort["seed"]), "Data fingerprint": manifest.data_fingerprint}
        methods = methods_section(manifest.methods, sections, description, provenance, manifest.versions)
        subjects = [*recordings.subject.dropna(), *manifest.subjects]
        pseudonyms = write_pseudonyms(subjects, manifest.id, folder.path / "report")
        internal = score_records(metrics)
        page = Page(
            title=capitalised(aim(manifest.target)),
            name=manifest.name,
            simulated=manifest.simulated,
            summary=cohort_sentence(manifest.labels, manifest.target, manifest.grouping),
            external=[result.verdict(internal, brief=True) for result in external],
            side_by_side=_side_by_side(folder, internal, external) if external else None,
            caveats=manifest.shown_models | {row.model: tuple(row.caveats) for row in reference_headline(folder)},
            headline=[] if metrics is None else _headline(folder, metrics),
            legend=legend(manifest.target),
            sections=[*sections, *save_sections({"methods": methods}, folder.path / "report", manifest.simulated)],
            conclusion=_as_internal(_conclusion(folder, evidence), bool(external)),
            untested=evidence.untested(),
            pseudonyms=None if show_ids else pseudonyms,
        )
        write_text(folder.path / "report.html", render(page))
        folder.mark_current("report", inputs)


def starting_line(folder: StudyFolder) -> str:
    """Enough to stop a long run that has the wrong cohort. The cohort and the audit come in full with the results."""
    used = (recordings := folder.table("recordings")).status == "used"
    flagged = [*map(variable_name, _audited(folder).flagged.variable)]
    return f"Training on {used.sum()} of {len(recordings)} recordings." + (
        f" The audit has flagged {listed(flagged)}." if flagged else ""
    )


def audit_lines(folder: StudyFolder) -> list[str]:
    manifest, recordings = folder.manifest(), folder.table("recordings")
    lines = [SIMULATED_LINE] * manifest.simulated
    lines.append(cohort_sentence(manifest.labels, manifest.target, manifest.grouping))
    lines += exclusion_lines(recordings)
    return lines + [verdict.text for verdict in audit_verdicts(recordings, _audited(folder), manifest.labels)]


def result_lines(folder: StudyFolder) -> list[str]:
    metrics, evidence = _metrics(folder), _evidence(folder)
    lines, verdicts = [], [verdict.text for verdict in evidence.untested()]
    if metrics is not None and (conclusion := _conclusion(folder, evidence)):
        lines = [result.verdict(score_records(metrics)).text for result in external_results(folder)]
        lines.append(f"{OWN_VERDICT * bool(lines)}{conclusion.text}")
        lines += ["", headline_text(_headline(folder, metrics)), ""]
    if len(evidence.chance):
        verdicts.insert(0, chance_verdict(evidence.chance).text)
    verdicts += [block.text for block in _by_group(folder, show_ids=True) if isinstance(block, Verdict)]
    verdicts += [verdict["text"] for section in _analysis_sections(folder) for verdict in section.verdicts]
    return [*lines, *audit_lines(folder), *verdicts]


def model_facts(folder: StudyFolder) -> ModelFacts:
    manifest, conclusion = folder.manifest(), _conclusion(folder, _evidence(folder))
    return ModelFacts(
        name=manifest.name,
        simulated=manifest.simulated,
        target=manifest.target,
        signal=manifest.signal,
        models=manifest.shown_models,
        folds=tuple(range(manifest.n_folds)),
        confounds=manifest.confounds,
        cohort=cohort_sentence(manifest.labels, manifest.target, manifest.grouping),
        verdict=conclusion.text if conclusion else "There is none yet, since its `fit` command has not finished.",
        scores=score_records(_metrics(folder)),
        external=tuple(external_results(folder)),
        methods=manifest.methods,
        versions=manifest.versions,
    )


def track_summary(
    folder: StudyFolder, tracker: Tracker, config: Mapping[str, Any], logged: Mapping[str, float]
) -> None:
    metrics, values = _metrics(folder), dict[str, Any](logged)
    with tracker.run("summary", "summary", folder.path / "report", config) as run:
        if metrics is not None:
            for row in metrics.dropna(subset="value").itertuples():
                key = f"{row.model}/{row.level}/{row.metric}"
                values |= {key: row.value, f"{key}_low": row.low, f"{key}_high": row.high}
            plots = [block for block in _performance(folder, metrics).blocks if isinstance(block, Plot)]
            for plot in plots:
                values[f"figures/{plot.name}"] = tracked_image(finished(plot.figure, tracker.simulated))
        run.log(values)


def _metrics(folder: StudyFolder) -> pd.DataFrame | None:
    """The metrics of the models that the study shows, if they have been collected, less those that are withheld."""
    if not (folder.path / "metrics.csv").exists():
        return None
    metrics = folder.table("metrics")
    metrics = metrics[metrics.model.isin(folder.finished_models())]
    manifest = folder.manifest()
    return shared_scores(metrics, manifest.labels, manifest.target, manifest.grouping) if len(metrics) else None


def _headline(folder: StudyFolder, metrics: pd.DataFrame) -> list[Headline]:
    manifest = folder.manifest()
    return [*headline_rows(metrics, manifest.target, manifest.shown_models), *reference_headline(folder)]


def _side_by_side(folder: StudyFolder, internal: Records, external: Sequence[ExternalResult]) -> pd.DataFrame:
    references = [
        {"Model": row.model, "Cohort": INSIDE} | {each.metric: str(each) for each in row.estimates}
        for row in reference_headline(folder)
    ]
    table = side_by_side(internal, external, folder.manifest().target)
    return pd.DataFrame([*table.to_dict("records"), *references]).fillna("–")


def _performance(folder: StudyFolder, metrics: pd.DataFrame, show_ids: bool = False) -> Section:
    manifest, folds, models = folder.manifest(), folder.folds(), list(metrics.model.unique())
    predictions = {model: Predictions.pooled(folder.predictions(model, folds)) for model in models}
    histories = [
        read_csv(path).assign(model=model, fold=fold.index)
        for model in models
        for fold in folds
        if (path := folder.fold(model, fold.index) / "history.csv").exists()
    ]
    section = performance_section(metrics, predictions, manifest.labels, manifest.target, histories, manifest.grouping)
    section = replace(section, blocks=[*section.blocks, *_by_group(folder, show_ids)])
    if (chance := _evidence(folder).chance).empty:
        return section
    methods = (  # Only an analysis refits, and its own methods say what it planned.
        "Every model was tested against chance by one-sided permutation of the subjects' labels, with Benjamini and "
        f"Hochberg's correction over models. {describe_tests(chance)}"
    )
    blocks = [chance_verdict(chance), *section.blocks, chance_block(chance)]
    return replace(section, blocks=blocks, methods=methods)


def _by_group(folder: StudyFolder, show_ids: bool) -> list[Verdict | Table]:
    manifest = folder.manifest()
    if not (manifest.split.group and manifest.grouping.has_large_groups and (folder.path / GROUP_SCORES).exists()):
        return []
    scores = folder.table("group_metrics")
    return group_blocks(scores, manifest.split.group, manifest.labels, manifest.target, manifest.grouping, show_ids)


def _audited(folder: StudyFolder) -> Audited:
    manifest = folder.manifest()
    return Audited(folder.table("audit"), manifest.audit, manifest.target, manifest.grouping)


def _evidence(folder: StudyFolder) -> StudyEvidence:
    """`chance` is empty unless it covers the models that the study shows, as it does once `fit` has finished."""
    manifest = folder.manifest()
    chance, tests = (
        folder.table(n) if (folder.path / f"{n}.csv").exists() else pd.DataFrame() for n in ("chance", "confounds")
    )
    models = {name: manifest.shown_models[name] for name in folder.finished_models()}
    if list(chance.get("model", ())) != list(models):
        chance = pd.DataFrame()
    flagged = list(_audited(folder).flagged.variable)
    tones = [
        v["tone"] for section in _analysis_sections(folder) if section.topic == "confounds" for v in section.verdicts
    ]
    # An earlier version's tests have no verdicts, and its report says to run `fit` again.
    confounds = manifest.confounds if tests.empty or "verdict" in tests or len(chance) else ()
    return StudyEvidence(
        manifest.target, models, confounds, flagged, chance, tests, manifest.simulated, "warning" in tones
    )


def _conclusion(folder: StudyFolder, evidence: StudyEvidence) -> Verdict | None:
    if _metrics(folder) is None:
        return None
    if evidence.chance.empty:
        text = "Do not rely on these intervals and verdicts: they are from an earlier version or an unfinished run"
        return Verdict(f"{text}, and the study's `fit` command brings them up to date.", "warning")
    return evidence.conclusion()


def _as_internal(conclusion: Verdict | None, follows_external: bool) -> Verdict | None:
    return replace(conclusion, text=OWN_VERDICT + conclusion.text) if conclusion and follows_external else conclusion


def _analysis_sections(folder: StudyFolder) -> list[StoredSection]:
    folders = map(folder.analysis, folder.manifest().shown_analyses)
    return [load_section(path) for path in folders if (path / SECTION).exists()]
