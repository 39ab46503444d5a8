"""Decides from the steps' declarations which must run, what a change reaches, and whose a file is.

Outputs are withdrawn before one of their inputs is changed, so a reader may trust any that it finds. Adding a model or
an analysis changes no input: the outputs stay, without it, until their replacements exist.
"""

import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.commit import committing, owned_files, remove_owned
from eegdx.core.io.disk import writing_to
from eegdx.core.io.durable import PARTIAL, file_digest
from eegdx.core.io.files import digest, locked
from eegdx.core.version import __version__
from eegdx.study.engine.step import Outcome, Step

Make = Callable[[Path], Outcome | None]


@dataclass(frozen=True)
class StepRunner:
    """`steps` are in the order of their work. `facts` give the present value of the inputs that are not steps."""

    root: Path
    steps: Sequence[Step]
    facts: Mapping[str, Callable[[], Any]] = field(default_factory=dict)

    def run(self, step: Step, make: Make, settings: Any = None, force: bool = False) -> None:
        """Call `make`, unless the step's outputs were made from these inputs and settings, and are intact.

        `make` gets a folder that stands for the study's. `settings` are all else that the outputs depend on.
        """
        key = self._key(step, settings)
        if not force and self._is_recorded(step, key):
            return
        with locked(self._workplace(step)):
            if not force and self._is_recorded(step, key):  # Another process has made it meanwhile.
                return
            self._write_record(step, b"")
            making = self._make_in_place if step.in_place else self._make_staged
            outcome = making(step, make)
            if outcome is not Outcome.PROVISIONAL:
                self._write_record(step, self._record(step, key))

    def is_current(self, step: Step, settings: Any = None) -> bool:
        return self._is_recorded(step, self._key(step, settings))

    def files(self, step: Step) -> list[Path]:
        """The step's outputs that exist. A user's file of such a name is not among them."""
        return owned_files(self.root, step.outputs)

    def maker(self, path: Path) -> Step | None:
        return next((step for step in self.steps if path in self.files(step)), None)

    def reached_by(self, names: Collection[str]) -> list[Step]:
        """The steps of these names, and all that are made from these steps or facts, however indirectly."""
        reached: list[Step] = []
        for step in self.steps:
            reads_named = any(name in names for name in step.inputs)
            reads_reached = any(earlier.is_named(name) for earlier in reached for name in step.inputs)
            if step.name in names or reads_named or reads_reached:
                reached.append(step)
        return reached

    def withdraw(self, names: Collection[str]) -> None:
        """Remove the outputs that a change to these facts or steps would make wrong. Call it before the change."""
        with locked(self.root):
            for step in reversed(self.reached_by(names)):
                self._record_path(step).unlink(missing_ok=True)
                self._remove(step)

    def _make_staged(self, step: Step, make: Make) -> Outcome | None:
        workplace = self._workplace(step)
        for leftover in workplace.glob(f"{PARTIAL}*"):  # From a run that was killed.
            shutil.rmtree(leftover, ignore_errors=True)
        with ExitStack() as until_committed, committing(self.root, step.outputs, workplace) as staging:
            outcome = make(staging)
            until_committed.enter_context(locked(self.root))
            self._refuse_withdrawn(step)
        return outcome

    def _make_in_place(self, step: Step, make: Make) -> Outcome | None:
        self._remove(step)
        try:
            outcome = make(self.root)
            self._refuse_withdrawn(step)
        except Exception:
            self._remove(step)
            raise
        return outcome

    def _refuse_withdrawn(self, step: Step) -> None:
        """A running step has an empty record, which a withdrawal removes."""
        if not self._record_path(step).exists():
            raise UserError(f"Another run has changed the study {self.root}. Give each run its own --out.")

    def _remove(self, step: Step) -> None:
        with locked(self.root):
            remove_owned(self.root, step.outputs)

    def _key(self, step: Step, settings: Any) -> str:
        return digest([__version__, settings, {name: self._value(name) for name in step.inputs}])

    def _value(self, name: str) -> list[Any]:
        values = [self.facts[name]()] if name in self.facts else []
        for step in self.steps:
            if step.is_named(name):
                values.append([(path.name, ledger.written_digest(path)) for path in self.files(step)])
        return values

    def _record(self, step: Step, key: str) -> bytes:
        """One digest of a step's key and outputs. If it is lost or torn, the step merely runs again."""
        files = {path.relative_to(self.root).as_posix(): file_digest(path) for path in self.files(step)}
        return digest([key, files]).encode()

    def _is_recorded(self, step: Step, key: str) -> bool:
        try:
            return self._record_path(step).read_bytes() == self._record(step, key)
        except FileNotFoundError:  # It has not run, or another process is replacing its outputs.
            return False

    def _write_record(self, step: Step, record: bytes) -> None:
        with writing_to(self.root):
            self._record_path(step).write_bytes(record)

    def _record_path(self, step: Step) -> Path:
        return self._workplace(step) / "record"

    def _workplace(self, step: Step) -> Path:
        return self.root / ".steps" / "work" / step.name
