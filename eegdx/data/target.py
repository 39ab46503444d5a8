"""What a study predicts."""

from dataclasses import dataclass
from typing import Literal

Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class Target:
    """Labels are indices into `classes`, or numbers in regression. Of two classes, the second is the positive one."""

    name: str
    task: Task
    classes: tuple[str, ...] = ()

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def n_outputs(self) -> int:
        return len(self.classes) or 1
