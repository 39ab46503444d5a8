"""Weights & Biases. It gets settings, metrics and figures, and never a subject id, a path or console output."""

import io
import tempfile
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.config.agent import Trial
from eegdx.core.config.walk import rebuilt, without_keys
from eegdx.core.errors import UserError
from eegdx.core.figures import Figure
from eegdx.core.io.disk import check_room, writing_to
from eegdx.core.io.files import read_json, write_json
from eegdx.core.io.ledger import is_intact
from eegdx.core.progress import log
from eegdx.learning import FitContext

MAX_TRACKED_FOLDS = 20
RUN_NOTE = "wandb-run.json"


@dataclass(frozen=True, kw_only=True)
class WandbSettings:
    """Tracking in Weights & Biases. A stored study's config cannot set these, so it sends nothing unasked."""

    project: str | None = None
    """The project that gets the runs. Without one nothing is tracked, except under a sweep's agent."""
    entity: str | None = None
    """The team that owns the project. By default, the account's own."""
    artifact: bool = False
    """Whether the summary run also gets the study's export, with its trained models, as an artifact."""


@dataclass(frozen=True)
class Tracker:
    """The runs of one study."""

    settings: WandbSettings
    folder: Path
    study_name: str
    study_id: str
    simulated: bool

    @contextmanager
    def run(self, name: str, job_type: str, work: Path, config: Mapping[str, Any]) -> Iterator[Any]:
        """Open a tracked run.

        Its id is kept in the folder `work`, so resuming continues the run and redoing starts a new one.
        """
        import wandb

        start = partial(self._start, name=name, job_type=job_type, config=config)
        note, run = work / RUN_NOTE, None
        with writing_to(self.folder, tempfile.gettempdir()), _explained(wandb):
            if is_intact(note):
                try:
                    run = start(read_json(note))
                except wandb.errors.CommError:  # The id of a deleted run is refused for good, often by a time-out.
                    log.warning("The tracked run %s cannot be continued, so a new one is started.", name)
            if run is None:
                run = start(uuid.uuid4().hex[:20])
                write_json(note, run.id)
        with self._finishing(run):
            yield run

    @contextmanager
    def trial_run(self, trial: Trial, config: Mapping[str, Any]) -> Iterator[Any]:
        """Open the run that the sweep's agent reads, unless the program that the agent started has opened it."""
        import wandb
        from wandb.sdk.lib.config_util import dict_from_config_file

        if wandb.run is not None and wandb.run.id == trial.run:
            yield wandb.run
            return
        with writing_to(self.folder, tempfile.gettempdir()), _explained(wandb):
            # The sweep has chosen these itself, and learns from each run which it had.
            parameters = dict_from_config_file(trial.parameters_file) if trial.parameters_file else None
            run = self._start(trial.run, None, "trial", {**config, **(parameters or {})}, trial.sweep)
        with self._finishing(run):
            yield run

    def _start(
        self, run_id: str, name: str | None, job_type: str, config: Mapping[str, Any], sweep: str | None = None
    ) -> Any:
        import wandb

        with _outside_sweep(wandb):
            return wandb.init(
                project=self.settings.project,
                entity=self.settings.entity,
                group=f"{self.study_name}-{self.study_id[:6]}",
                name=name,
                job_type=job_type,
                id=run_id,
                resume="allow",
                tags=["simulated"] if self.simulated else [],
                config=dict(config),
                dir=self.folder,
                settings=_private_settings(wandb, sweep),
            )

    @contextmanager
    def _finishing(self, run: Any) -> Iterator[None]:
        failed = True
        try:
            with writing_to(self.folder, tempfile.gettempdir()):
                yield
            failed = False
        finally:
            with writing_to(self.folder):
                run.finish(exit_code=int(failed))
        check_room(self.folder)  # The run is written by a process of W&B's, which keeps its failures to itself.


def check_login() -> None:
    import wandb

    if wandb.setup(wandb.Settings(silent=True)).settings.mode == "online":
        with _explained(wandb):
            wandb.login()


def tracked_image(figure: Figure) -> Any:
    """W&B is given pixels, since it can draw a figure only once pyplot has been imported."""
    import wandb
    from PIL import Image

    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight", facecolor="white")
    return wandb.Image(Image.open(png))


def tracked_table(run: Any, key: str, table: pd.DataFrame) -> Any:
    import wandb

    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    tracked = wandb.Table(columns=list(table.columns), data=rows, allow_mixed_types=True)
    if run.offline:  # It would otherwise wait in the home directory, and the run would hold that path.
        tracked.bind_to_run(run, key, run.step)
    return tracked


def with_run(context: FitContext, run: Any, subjects: Collection[str]) -> FitContext:
    """The context of a fit that logs to this run."""
    return replace(context, log=run.log, logger=partial(_new_logger, run, frozenset(subjects)))


def _new_logger(run: Any, subjects: Collection[str], save_dir: str, prefix: str = "") -> Any:
    """Lightning is imported only once a network asks for its logger."""
    from eegdx.training.running.tracked import TrackedLogger

    return TrackedLogger(run, partial(shareable, subjects=subjects), save_dir, prefix)


def shareable(described: Any, subjects: Collection[str]) -> Any:
    """Settings without any text that could be a path, an address or a subject id."""

    def is_private(part: Any) -> bool:
        return isinstance(part, str) and (part in subjects or "/" in part or "\\" in part)

    return rebuilt(without_keys(described, is_private), lambda part: "(withheld)" if is_private(part) else part)


@contextmanager
def _outside_sweep(wandb: Any) -> Iterator[None]:
    """Under an agent W&B ignores the id that it is given, so that every fit would write to the agent's run."""
    settings = wandb.setup().settings
    before = settings.sweep_id, settings.sweep_param_path
    settings.sweep_id = settings.sweep_param_path = None
    try:
        yield
    finally:
        settings.sweep_id, settings.sweep_param_path = before


def _private_settings(wandb: Any, sweep: str | None) -> Any:
    return wandb.Settings(
        sweep_id=sweep,
        console="off",
        silent=True,
        reinit="create_new",
        host="eegdx",
        program="eegdx",
        program_abspath="eegdx",
        program_relpath="eegdx",
        x_executable="python",
        disable_git=True,
        disable_code=True,
        save_code=False,
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
    )


@contextmanager
def _explained(wandb: Any) -> Iterator[None]:
    try:
        yield
    except wandb.Error as error:
        raise UserError(
            f"wandb.project is set, but Weights & Biases cannot be used ({str(error).splitlines()[0]}). "
            "Run `wandb login`, set WANDB_MODE=offline, or leave out wandb.project."
        ) from error
