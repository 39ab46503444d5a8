"""Every step of a study: what it is made from, and the files that it writes. Run one with `runner_of(folder).run`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from eegdx.core.config.settings import describe
from eegdx.core.io.ledger import written_digest
from eegdx.report.stated import CONCLUSION
from eegdx.report.storage import SECTION
from eegdx.study.engine.runner import StepRunner
from eegdx.study.engine.step import File, Step
from eegdx.study.store import columns
from eegdx.study.store.folder import DESCRIPTION, FINISHED, HOME_GRADE, SIMULATED_FILE, Manifest, StudyFolder
from eegdx.study.store.migrations.verdicts import KEPT_VERDICT
from eegdx.study.store.tried import TRIAL, TRIED

# The inputs that are not steps are `cohort`, `columns`, `models` (their settings and predictions), `analyses` (which
# are shown), `clinical settings` and `claim` (the primary model and the confounds). `store.changes` says which of them
# a new config changes, and the outputs made from those are withdrawn. Whatever should only make a step run again, or is
# known only to the config, is in its `settings`.
INGEST = Step(
    "ingest",
    ("cohort",),
    (
        File("signatures.json", "The signal fingerprints by which `predict` recognises a training recording"),
        File(SIMULATED_FILE, "A warning, which is present if any recording is simulated"),
        File("recordings.csv", "Every recording, with its quality and whether it was used", columns.RECORDINGS),
    ),
)
AUDIT = Step(
    "audit",
    ("cohort", "columns"),
    (File("audit.csv", "How well each variable predicts the target without the EEG", columns.AUDIT),),
)
SPLIT = Step("split", ("cohort",), (File("splits.csv", "Each subject's role in each fold", columns.SPLITS),))
PAGES = Step(
    "pages",
    ("cohort",),
    (
        File(
            "private/",
            "The pages that show every recording, review sheets, and any DataFrame's copy. Do not share them",
        ),
    ),
)
FEATURES = Step(
    "features",
    ("cohort", "columns"),
    (
        File("feature_index.csv", "From `eegdx features`: what each feature is", columns.FEATURE_INDEX),
        File("features.csv", "From `eegdx features`: a row of features for each subject", columns.FEATURES),
    ),
)
REFERENCE = Step(
    "reference",
    ("cohort",),
    (
        File(
            "reference/*.npz",
            "For each fold, the summary of its training recordings with which `predict` checks new ones. `norms.npz` "
            "has the controls' norms",
        ),
        File("reference/origin.json", "The cohort's recording set-ups, and its range of ages"),
        File("reference/cohort.json", "A summary of the whole cohort"),
    ),
)
SCORES = Step(
    "scores",
    ("models",),
    (
        File("predictions.csv", "Each subject's prediction, from the fold that tested them", columns.PREDICTIONS),
        File("fold_metrics.csv", "Each model's metrics in each fold", columns.FOLD_METRICS),
        File("group_metrics.csv", "In a study by site, each model's metrics at each site", columns.GROUP_METRICS),
        File("metrics.csv", "Each model's metrics over all folds, with intervals", columns.METRICS),
    ),
)
CLINICAL = Step(
    "clinical",
    ("models", "columns", "clinical settings"),
    (
        File("added_value.csv", "The models beside a prediction from age and sex alone", columns.ADDED_VALUE),
        File("subgroup_metrics.csv", "Each model's metrics in subgroups", columns.SUBGROUP_METRICS),
        File(
            "clinical_metrics.csv",
            "Thresholds, predictive values and calibration. The metric `threshold` is the one that is handed on to "
            "other cohorts: a `score` above it is positive",
            columns.CLINICAL_METRICS,
        ),
    ),
)
GRADE = Step(
    "grade",
    ("cohort", "columns", "models", "claim"),
    (
        File(KEPT_VERDICT, "In a study that was stored without a grade, its report's verdict, until `fit` grades it"),
        File(HOME_GRADE, "The grade before any evaluation"),
    ),
)
CONCLUDE = Step(
    "conclude", ("grade",), (File(CONCLUSION, "`grade`, `model`, `reason` and `text`, with every evaluation taken in"),)
)
TALLY = Step("tally", (), (File(TRIED, "Checksums of the configurations that were tried"),))
"""It has no input, since it must remember the configurations that a change replaces."""
ENTER_SWEEP = Step("enter sweep", (), (File(TRIAL, "Marks the study as a trial of a sweep"),))
GATHER = Step(
    "gather",
    ("analyses",),
    (
        File(
            "explanations.jsonl",
            "A line for each explained prediction, with `model`, `subject`, `fold`, `probability`, `positive_class`, "
            "`evidence`, `text`, `source` and `problems`",
        ),
        File("confounds.csv", "Whether each model predicts beyond each confound", columns.CONFOUNDS),
    ),
)
CHANCE = Step(
    "chance", ("models", "analyses"), (File("chance.csv", "Each model's test against chance", columns.CHANCE),)
)
DESCRIBE = Step(
    "describe",
    ("cohort", "columns", "models"),
    (File(DESCRIPTION, "What the report shows of the cohort's table and of the spectra"),),
)
REPORT = Step(
    "report",
    ("audit", "scores", "clinical", "grade", "analyses", "gather", "chance", "describe"),
    (
        File("report/*/*", "The figures and tables of each section of the report"),
        File("report/pseudonyms.csv", "Which subject each of the report's pseudonyms stands for. Do not share it"),
        File("report.html", "The report"),
    ),
)
TRACK = Step("track", ("models", "analyses"), (File("report/wandb-run.json", "Which W&B run holds the summary"),))
"""The tracker writes this itself. Without it, the summary goes to a new run."""


def analysis_step(name: str) -> Step:
    """What an analysis keeps in folders of its own is no output: it resumes from that, until it is redone."""
    files = (
        File(f"analyses/{name}/*.csv", "An analysis's tables, and the numbers of its figures"),
        File(f"analyses/{name}/*.svg", "An analysis's figures"),
        File(f"analyses/{name}/*.pdf", "An analysis's figures, for print"),
        File(f"analyses/{name}/*.jsonl", "An analysis's explanations, if it writes any"),
        File(f"analyses/{name}/{SECTION}", "An analysis's section of the report"),
    )
    return Step(f"analyses/{name}", ("cohort", "columns", "models"), files, in_place=True)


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
