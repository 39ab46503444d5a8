"""What a study predicts."""

from dataclasses import dataclass
from typing import Literal

Task = Literal["classification", "regression"]
ANSWERS = ("yes", "no", "y", "n", "true", "false")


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

    @property
    def spoken(self) -> str:
        return self.name.replace("_", " ")

    def class_name(self, name: str) -> str:
        """A class's name for a figure or a sentence, where a bare name such as 1 or yes would say nothing."""
        is_bare = name.casefold() in ANSWERS or not any(map(str.isalpha, name))
        return f"{self.spoken} “{name}”" if is_bare else name
