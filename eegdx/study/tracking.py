"""Weights & Biases. It gets settings, scores and figures, and never a subject id, a path or console output."""

import io
import tempfile
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eegdx.core.config.walk import rebuilt, without_keys
from eegdx.core.errors import UserError
from eegdx.core.figures import Figure
from eegdx.core.io.disk import check_room, writing_to
from eegdx.core.io.files import read_json, write_json
from eegdx.core.io.ledger import is_intact
from eegdx.core.progress import log

MAX_TRACKED_FOLDS = 20


@dataclass(frozen=True, kw_only=True)
class WandbSettings:
    project: str | None = None
    entity: str | None = None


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

        def start(run_id: str) -> Any:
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
                settings=_private_settings(wandb),
            )

        note, run = work / "wandb-run.json", None
        with writing_to(self.folder, tempfile.gettempdir()), _explained(wandb):
            if is_intact(note):
                try:
                    run = start(read_json(note))
                except wandb.errors.CommError:  # The id of a deleted run is refused for good, often by a time-out.
                    log.warning("The tracked run %s cannot be continued, so a new one is started.", name)
            if run is None:
                run = start(uuid.uuid4().hex[:20])
                write_json(note, run.id)
        failed = True
        try:
            with writing_to(self.folder, tempfile.gettempdir()):
                yield run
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


def shareable(described: Any, subjects: Collection[str]) -> Any:
    """Settings without any text that could be a path, an address or a subject id."""

    def is_private(part: Any) -> bool:
        return isinstance(part, str) and (part in subjects or "/" in part or "\\" in part)

    return rebuilt(without_keys(described, is_private), lambda part: "(withheld)" if is_private(part) else part)


def _private_settings(wandb: Any) -> Any:
    return wandb.Settings(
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
