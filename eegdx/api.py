"""The Python API: run a study, load one, and read its tables."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.io.ledger import reading
from eegdx.core.progress import console, log
from eegdx.data.dataset import Dataset
from eegdx.report.notebook import notebook_html
from eegdx.report.stated import StatedConclusion
from eegdx.study import commands
from eegdx.study.deploy.calibrate import calibrate
from eegdx.study.deploy.evaluate import Evaluation, evaluate
from eegdx.study.deploy.export import export
from eegdx.study.deploy.networks import trained_module
from eegdx.study.deploy.predict import ScoringError, predict
from eegdx.study.deploy.sources import beside_export, read_export, with_own_evaluations
from eegdx.study.engine.scratch import scratch_folder
from eegdx.study.notebooks.configs import using_frames
from eegdx.study.notebooks.inputs import Inputs
from eegdx.study.pretraining import commands as pools
from eegdx.study.pretraining.folder import Pool
from eegdx.study.steps.reporting import audit_lines, conclusion_of, write_report
from eegdx.study.store.folder import StudyFolder

if TYPE_CHECKING:
    import mne

    from eegdx.training.batches.datamodules import EpochDataModule
    from eegdx.training.modules import SubjectModule

Layer = str | Path | Mapping[str, Any]
Files: TypeAlias = str | Path | Iterable[str | Path] | pd.DataFrame


class Study:
    """A study's folder, an export or a calibration. Its tables are read when asked for, and that loads no model.

    `path` is the folder, and `simulated` says whether any recording was simulated. As the last line of a notebook's
    cell, it shows its grade, its conclusion and each model's main metrics.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._folder = StudyFolder(self.path)
        exported = read_export(self.path)
        self.simulated = exported[0].simulated if exported else self._folder.manifest().simulated

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def _repr_html_(self) -> str:
        if exported := read_export(self.path):
            metrics, caveats = pd.DataFrame(exported[0].scores), exported[0].models
        else:
            metrics = self.metrics if (self.path / "metrics.csv").exists() else pd.DataFrame()
            caveats = self._folder.manifest().shown_models
        return notebook_html(f"Study {self.path}", self.conclusion, metrics, caveats, self.simulated)

    @property
    def conclusion(self) -> StatedConclusion:
        """The `grade`, `model`, `reason` and `text`, with every evaluation taken in."""
        exported = read_export(self.path)
        return with_own_evaluations(self._folder, exported[0]).stated() if exported else conclusion_of(self._folder)

    @property
    def metrics(self) -> pd.DataFrame:
        """`metrics.csv`: each model's metrics, with their intervals."""
        return self.table("metrics")

    @property
    def predictions(self) -> pd.DataFrame:
        """`predictions.csv`: each subject's prediction, from the fold in which they were tested."""
        return self.table("predictions")

    @property
    def explanations(self) -> pd.DataFrame:
        """`explanations.jsonl`: the evidence and the text for each explained prediction."""
        path = self.path / "explanations.jsonl"
        if not path.exists():
            raise UserError(f"The study {self.path} has no explanations. Add an analysis that writes them.")
        with reading(path):
            return pd.DataFrame(map(json.loads, path.read_bytes().splitlines()))

    @property
    def children(self) -> dict[str, "Study"]:
        """The child studies, by name."""
        return {path.parent.name: Study(path.parent) for path in sorted(self.path.glob("studies/[!.]*/study.json"))}

    def table(self, name: str) -> pd.DataFrame:
        """Read a CSV file of the study, named without its suffix, as in `audit` or `analyses/confounds/confounds`."""
        return self._folder.table(name)

    def predict(
        self,
        *files: "Files | mne.io.BaseRaw | Iterable[mne.io.BaseRaw] | Mapping[str, Any]",
        fold: int | None = None,
        models: str | Iterable[str] = (),
        allow: str | Iterable[str] = (),
        force: bool = False,
        report: str | Path | None = None,
    ) -> pd.DataFrame:
        """Predict new recordings, as `eegdx predict` does.

        If a file or a model gives no prediction because of an error, it raises a `UserError` whose `table` has all the
        rows.

        Args:
            *files: Paths, a DataFrame of them, MNE's `Raw`, a list of those, or a mapping from each subject to a `Raw`,
                or to one for each condition. Any other mapping gives options, such as `{"cleaning.min_epochs": 2}`.
            fold: Use this fold's models. By default the folds' models are averaged.
            models: Use these models alone. By default, all.
            allow: Packages or language models that the study may load, beyond the trusted ones.
            force: Also predict the recordings that would be withheld.
            report: A folder that gets a page for each person, and `deviations.csv`.
        """
        folder = None if report is None else Path(report)
        with scratch_folder() as scratch:
            given = Inputs(files, scratch)
            chosen = (self.path, given.paths, fold, _as_list(models), _as_list(allow))
            scored = predict(*chosen, force=force, overrides=given.options, report=folder, names=given.names)
        if scored.failures:
            error = ScoringError(" ".join(scored.failures))
            error.table = scored.table
            raise error
        return scored.table

    @console()
    def evaluate(
        self,
        cohort: Files,
        *options: Mapping[str, Any],
        out: str | Path | None = None,
        models: str | Iterable[str] = (),
        allow: str | Iterable[str] = (),
        cache: str | Path | None = None,
        workers: int | None = None,
    ) -> Evaluation:
        """Test the models on another labelled cohort, as `eegdx evaluate` does.

        Args:
            cohort: A table, a DataFrame, a folder in a known layout, or several BIDS roots.
            *options: Mappings of dotted options, such as `{"data.target": "group"}`.
            out: The folder for the results. By default it is under `external/`.
            models: Test these models alone. By default, all.
            allow: Packages that the study may load, beyond the trusted ones.
            cache: A folder that keeps the clean epochs for the next run.
            workers: The number of processes that clean recordings.
        """
        # An evaluation is known by its table's path, so the same DataFrame must have the same one next time.
        home = beside_export(self.path) if read_export(self.path) else self.path
        given = Inputs([cohort, *options], home, takes_raw=False)
        return evaluate(self.path, given.paths, out, _as_list(models), _as_list(allow), given.options, cache, workers)

    def export(
        self,
        folder: str | Path,
        fold: int | None = None,
        models: str | Iterable[str] = (),
        allow: str | Iterable[str] = (),
        onnx: bool = False,
    ) -> "Study":
        """Write the models to a folder for sharing, as `eegdx export` does.

        The result can predict and evaluate, but has no tables.

        Args:
            folder: A new or empty folder.
            fold: Export this fold's models alone.
            models: Export these models alone.
            allow: Packages that the study may load, beyond the trusted ones.
            onnx: Add an ONNX file for each network and fold.
        """
        return Study(export(self.path, Path(folder), fold, _as_list(models), _as_list(allow), onnx).parent)

    @console()
    def calibrate(
        self,
        controls: "Files | Iterable[mne.io.BaseRaw] | Mapping[str, Any]",
        *options: Mapping[str, Any],
        out: str | Path,
        specificity: float = 0.9,
        healthy: str | None = None,
        fold: int | None = None,
        models: str | Iterable[str] = (),
        allow: str | Iterable[str] = (),
        cache: str | Path | None = None,
    ) -> "Study":
        """Adapt the models to the lab of these healthy people, as `eegdx calibrate` does.

        The result can predict, evaluate and calibrate.

        Args:
            controls: Ten or more healthy people, in any form that `predict` takes.
            *options: Mappings that say how to read them, such as `{"data.units": "uV"}`.
            out: A new or empty folder.
            specificity: The share of healthy people who should be called healthy.
            healthy: The models' healthy class, if it has no usual name such as `control` or `HC`.
            fold: Calibrate this fold's models alone.
            models: Calibrate these models alone.
            allow: Packages that the study may load, beyond the trusted ones.
            cache: A folder that keeps the clean epochs for the next run.
        """
        chosen, allowed = _as_list(models), _as_list(allow)
        with scratch_folder() as scratch:
            given = Inputs([controls, *options], scratch)
            calibration = calibrate(
                self.path, given.paths, Path(out), specificity, healthy, fold, chosen, allowed, given.options, cache
            )
        log.info("%s", calibration.summary)
        return Study(calibration.path)

    def module(self, model: str, fold: int | None = None, allow: str | Iterable[str] = ()) -> "SubjectModule":
        """The model's trained LightningModule in that fold, by default the first. It is on the CPU, in eval mode.

        It takes clean epochs of shape (batch, channels, time) in microvolts, and gives logits or a column of values.
        A fusion model that uses biomarkers takes those too, of shape (batch, k).
        """
        return trained_module(self.path, model, fold, _as_list(allow))

    def datamodule(self, fold: int = 0, **arguments: Any) -> "EpochDataModule":
        """A data module with one fold's training, validation and test subjects. `arguments` go to `EpochDataModule`."""
        from eegdx.training.batches.datamodules import EpochDataModule

        if not (self.path / "splits.csv").exists():
            raise UserError(f"The study {self.path} has no folds. Run `fit`, which says what is wrong with `split`.")
        folds, seed = self._folder.folds(), self._folder.manifest().cohort["seed"]
        if not 0 <= fold < len(folds):
            raise UserError(f"fold is {fold}, but the study's folds are 0 to {len(folds) - 1}.")
        roles = map(self._data.select, (folds[fold].train, folds[fold].validation, folds[fold].test))
        return EpochDataModule(*roles, **{"seed": seed + fold} | arguments)

    def epochs(self, subject: str) -> "mne.BaseEpochs":
        """The subject's clean epochs, in volts and in order of time.

        Their `info` has the filter's band and the reference. The events name each epoch's condition, and number the
        epochs in order: they are not times in the recording. Like `datamodule`, it needs the recordings where the study
        found them.
        """
        from eegdx.study.signals import mne_epochs

        return mne_epochs(self._data, subject)

    @cached_property
    def _data(self) -> Dataset:
        from eegdx.study.signals import stored_dataset

        with console():
            return stored_dataset(self._folder)

    def report(self, show_ids: bool = False) -> Path:
        """Rebuild the report and return its path. `show_ids` shows the subjects' ids in place of pseudonyms."""
        write_report(self._folder, show_ids, force=True)
        return self.path / "report.html"


@console()
def fit(*configs: Layer) -> Study:
    """Run or resume a study. Each config is a file, a shipped name or a mapping, whose keys may be dotted.

    In a mapping, `data.path` and `data.table` can be DataFrames. The study keeps a copy of each in `private/tables`.
    """
    with using_frames(configs) as config:
        return _announced(commands.fit(config))


@console()
def audit(*configs: Layer) -> Study | Pool:
    """Read, clean and audit a cohort, and stop before training. A cohort without labels gives a `Pool`."""
    with using_frames(configs) as config:
        if pools.is_unlabelled(config):
            pool = pools.audit_pool(config)
            log.info("%s", pool.summary())
            return pool
        return _announced(commands.audit(config))


@console()
def pretrain(*configs: Layer) -> Pool:
    """Train a network without labels, or resume that, as `eegdx pretrain` does. Start with `"starter/pretrain"`."""
    with using_frames(configs) as config:
        return pools.pretrain(config)


def load(path: str | Path) -> Study:
    """Open a study's folder, an export or a calibration. No model is loaded until it is needed."""
    return Study(path)


def compare(*studies: Study | str | Path, models: str | Iterable[str] = ()) -> pd.DataFrame:
    """Compare every pair of models, in one study or several, on the people whom both have tested.

    `models` keeps only those of these names: `ensemble` means that model of every study, and `first/ensemble` that of
    the study in the folder `first`. The columns `subjects` and `folds` say what each row compares.
    """
    from eegdx.study.compare import compare

    return compare([study.path if isinstance(study, Study) else Path(study) for study in studies], _as_list(models))


def _announced(folder: StudyFolder) -> Study:
    log.info("%s", "\n".join(audit_lines(folder)))
    return Study(folder.path)


def _as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Path) else list(given)
