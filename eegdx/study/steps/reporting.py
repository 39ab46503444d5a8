"""A study folder as a report, and as lines for the terminal. It loads no model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from eegdx.core.config.settings import describe
from eegdx.core.findings import Verdict
from eegdx.core.io.durable import file_digest
from eegdx.core.io.files import locked
from eegdx.core.small_cells import FEWEST_PEOPLE
from eegdx.core.words import capitalised, listed
from eegdx.data.variables import variable_name
from eegdx.report.external import ExternalResult, score_records
from eegdx.report.facts import ModelFacts
from eegdx.report.headline import SIMULATED_LINE, aim
from eegdx.report.screen import Passage, one_screen
from eegdx.report.sections.cohort import audit_passages, cohort_passage, cohort_sentence
from eegdx.report.sections.confounds import untested_verdicts
from eegdx.report.stated import StatedConclusion
from eegdx.report.summary import Report, external_verdicts, finding_passage, metric_passages
from eegdx.report.wording.tried import tried_line, tried_verdict
from eegdx.study.steps.describing import load_description
from eegdx.study.steps.plan import CONCLUDE, REPORT, TALLY, runner_of
from eegdx.study.store.adoption import start_ledger
from eegdx.study.store.conclusion import study_conclusion, verdict_without_grade
from eegdx.study.store.external_results import external_results
from eegdx.study.store.folder import MANIFEST, StudyFolder
from eegdx.study.store.migrations.verdicts import keep_verdict
from eegdx.study.store.results import StoredResults
from eegdx.study.store.tried import configuration, count_configurations, record_present


def write_report(folder: StudyFolder, show_ids: bool = False, force: bool = False) -> None:
    folder.manifest()  # A folder that is no study is refused before it gets a lock file.
    with locked(folder.path):
        start_ledger(folder)
        stored, external = StoredResults(folder), external_results(folder)
        paths = [folder.path / MANIFEST, folder.path / "recordings.csv"]
        settings = [show_ids, FEWEST_PEOPLE, describe(external), [file_digest(path) for path in paths if path.exists()]]
        runner, conclusion = runner_of(folder, stored.manifest), study_conclusion(stored, external)
        if conclusion.grade is None:
            keep_verdict(folder.path)
        else:
            runner.run(CONCLUDE, conclusion.save, describe(conclusion))
            runner.run(TALLY, partial(record_present, folder, stored.manifest), configuration(stored.manifest))
        tried = _count_tried(stored)
        make = partial(_write_page, stored, conclusion, external, tried, show_ids)
        runner.run(REPORT, make, [*settings, tried], force)


def _count_tried(stored: StoredResults) -> int:
    return 0 if stored.results.metrics is None else count_configurations(stored.folder, stored.manifest)


def conclusion_of(folder: StudyFolder) -> StatedConclusion:
    return study_conclusion(StoredResults(folder), external_results(folder))


def starting_line(folder: StudyFolder) -> str:
    """Enough to stop a long run that has the wrong cohort. The cohort and the audit come in full with the results."""
    used = folder.table("recordings").status == "used"
    line = f"Training on {used.sum()} of {len(used)} recordings."
    if flagged := list(StoredResults(folder).audit.flagged.variable):
        line += f" The audit has flagged {listed(map(variable_name, flagged))}."
    return line


def audit_lines(folder: StudyFolder) -> list[str]:
    return [line for passage in _cohort_passages(folder) for line in passage.lines]


def result_lines(folder: StudyFolder, parent: StudyFolder | None = None) -> list[str]:
    """The summary of a study. That of a child leaves out what the `parent`'s has said of the cohort."""
    stored, external = StoredResults(folder), external_results(folder)
    below_conclusion, tried = _external_verdicts(stored, external), _count_tried(stored)
    if tried > 1:
        below_conclusion.append(Verdict(tried_line(tried)))
    metrics = metric_passages(stored.results, study_conclusion(stored, external), below_conclusion)
    said = _cohort_passages(parent) if parent else []
    cohort = [passage for passage in _cohort_passages(folder) if passage not in said]
    return one_screen([*metrics, *cohort, finding_passage(stored.results, stored.analyses)])


def _cohort_passages(folder: StudyFolder) -> list[Passage]:
    stored, recordings = StoredResults(folder), folder.table("recordings")
    manifest = stored.manifest
    return [
        Passage([SIMULATED_LINE] if manifest.simulated else []),
        cohort_passage(manifest.labels, manifest.target, manifest.grouping, recordings),
        *audit_passages(recordings, stored.audit, manifest.labels),
    ]


def model_facts(folder: StudyFolder) -> ModelFacts:
    stored, external = StoredResults(folder), external_results(folder)
    manifest, results = stored.manifest, stored.results
    return ModelFacts(
        name=manifest.name,
        simulated=manifest.simulated,
        target=manifest.target,
        signal=manifest.signal,
        models=manifest.shown_models,
        folds=tuple(range(manifest.n_folds)),
        confounds=manifest.confounds,
        cohort=cohort_sentence(manifest.labels, manifest.target, manifest.grouping),
        primary=manifest.primary,
        conclusion=study_conclusion(stored, external).data,
        stored_verdict=verdict_without_grade(stored),
        scores=score_records(results.metrics),
        external=tuple(external),
        methods=manifest.methods,
        versions=manifest.versions,
    )


def _external_verdicts(stored: StoredResults, external: Sequence[ExternalResult]) -> list[Verdict]:
    primary = stored.manifest.primary
    return external_verdicts(stored.results, external, primary.model if primary else None)


def _write_page(
    stored: StoredResults,
    conclusion: StatedConclusion,
    external: Sequence[ExternalResult],
    tried: int,
    show_ids: bool,
    out: Path,
) -> None:
    manifest, results = stored.manifest, stored.results
    below_conclusion = _external_verdicts(stored, external)
    if tried > 1:
        below_conclusion.append(tried_verdict(tried))
    report = Report(
        title=capitalised(aim(manifest.target)),
        name=manifest.name,
        simulated=manifest.simulated,
        results=results,
        curves=stored.curves(),
        recordings=stored.folder.table("recordings"),
        signal=manifest.signal,
        description=load_description(stored.folder),
        study_scores=score_records(results.metrics),
        conclusion=None if results.metrics is None else conclusion,
        below_conclusion=below_conclusion,
        external=external,
        untested=untested_verdicts(results),
        methods=manifest.methods,
        provenance={"Seed": str(manifest.cohort["seed"]), "Data fingerprint": manifest.data_fingerprint},
        versions=manifest.versions,
        show_ids=show_ids,
    )
    report.write(out, report.sections(), manifest.id, stored.analyses)
