"""Every step of a study: what it is made from, and the files that it writes. Run one with `runner_of(folder).run`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from eegdx.core.config.settings import describe
from eegdx.core.io.ledger import written_digest
from eegdx.report.stated import CONCLUSION
from eegdx.report.storage import SECTION
from eegdx.study.engine.runner import StepRunner
from eegdx.study.engine.step import Step
from eegdx.study.store.folder import DESCRIPTION, FINISHED, HOME_GRADE, SIMULATED_FILE, Manifest, StudyFolder
from eegdx.study.store.migrations.verdicts import KEPT_VERDICT
from eegdx.study.store.tried import TRIAL, TRIED

# The inputs that are not steps are `cohort`, `columns`, `models` (their settings and predictions), `analyses` (which
# are shown), `clinical settings` and `claim` (the primary model and the confounds). `store.changes` says which of them
# a new config changes, and the outputs made from those are withdrawn. Whatever should only make a step run again, or is
# known only to the config, is in its `settings`.
INGEST = Step("ingest", ("cohort",), ("signatures.json", SIMULATED_FILE, "recordings.csv"))
AUDIT = Step("audit", ("cohort", "columns"), ("audit.csv",))
SPLIT = Step("split", ("cohort",), ("splits.csv",))
PAGES = Step("pages", ("cohort",), ("private/",))
FEATURES = Step("features", ("cohort", "columns"), ("feature_index.csv", "features.csv"))
REFERENCE = Step("reference", ("cohort",), ("reference/*.npz", "reference/origin.json", "reference/cohort.json"))
SCORES = Step("scores", ("models",), ("predictions.csv", "fold_metrics.csv", "group_metrics.csv", "metrics.csv"))
CLINICAL = Step(
    "clinical",
    ("models", "columns", "clinical settings"),
    ("added_value.csv", "subgroup_metrics.csv", "clinical_metrics.csv"),
)
GRADE = Step("grade", ("cohort", "columns", "models", "claim"), (KEPT_VERDICT, HOME_GRADE))
CONCLUDE = Step("conclude", ("grade",), (CONCLUSION,))
TALLY = Step("tally", (), (TRIED,))
"""It has no input, since it must remember the configurations that a change replaces."""
ENTER_SWEEP = Step("enter sweep", (), (TRIAL,))
GATHER = Step("gather", ("analyses",), ("explanations.jsonl", "confounds.csv"))
CHANCE = Step("chance", ("models", "analyses"), ("chance.csv",))
DESCRIBE = Step("describe", ("cohort", "columns", "models"), (DESCRIPTION,))
REPORT = Step(
    "report",
    ("audit", "scores", "clinical", "grade", "analyses", "gather", "chance", "describe"),
    ("report/*/*", "report/pseudonyms.csv", "report.html"),
)
TRACK = Step("track", ("models", "analyses"), ("report/wandb-run.json",))
"""The tracker writes this itself. Without it, the summary goes to a new run."""


def analysis_step(name: str) -> Step:
    """What an analysis keeps in folders of its own is no output: it resumes from that, until it is redone."""
    outputs = tuple(f"analyses/{name}/{pattern}" for pattern in ("*.csv", "*.svg", "*.pdf", "*.jsonl", SECTION))
    return Step(f"analyses/{name}", ("cohort", "columns", "models"), outputs, in_place=True)


def all_steps(analyses: Iterable[str] = ()) -> list[Step]:
    before = [INGEST, AUDIT, SPLIT, PAGES, FEATURES, REFERENCE, SCORES, CLINICAL, GRADE, CONCLUDE, TALLY, ENTER_SWEEP]
    return [*before, *map(analysis_step, analyses), GATHER, CHANCE, DESCRIBE, REPORT, TRACK]


def top_files() -> list[str]:
    """The names that the steps may need at the top of a study's folder."""
    return [output for step in all_steps() for output in step.outputs if "/" not in output]


def runner_of(folder: StudyFolder, manifest: Manifest | None = None) -> StepRunner:
    manifest = manifest or folder.manifest()
    facts: dict[str, Callable[[], Any]] = {
        "cohort": lambda: [manifest.cohort, manifest.subjects, describe([manifest.signal, manifest.target])],
        "columns": lambda: manifest.columns,
        "models": partial(_trained_models, folder, manifest),
        "analyses": lambda: manifest.shown_analyses,
        "clinical settings": lambda: manifest.clinical,
        "claim": lambda: [describe(manifest.primary), sorted(manifest.confounds)],
    }
    return StepRunner(folder.path, all_steps(manifest.analyses), facts)


def _trained_models(folder: StudyFolder, manifest: Manifest) -> list[Any]:
    """A fold that is trained again need not give the same predictions, as on a GPU."""
    models = []
    for name, caveats in manifest.shown_models.items():
        predictions = [written_digest(folder.fold(name, index) / FINISHED) for index in range(manifest.n_folds)]
        models.append([name, caveats, manifest.fingerprint(name), predictions])
    return models
