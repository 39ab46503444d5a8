"""Lightning's logger for a run that a study has opened in Weights & Biases, and its stand-in where there is none."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any, Self

from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.utilities import rank_zero_only


class TrackedLogger(WandbLogger):
    """Logs to `run`, which it never finishes. Hyperparameters pass through `shareable`, since they can hold paths."""

    LOGGER_JOIN_CHAR = "/"

    def __init__(self, run: Any, shareable: Callable[[Any], Any], save_dir: str, prefix: str = "") -> None:
        super().__init__(experiment=run, save_dir=save_dir, prefix=prefix)
        self._shareable = shareable

    @rank_zero_only
    def log_hyperparams(self, params: dict[str, Any] | Namespace) -> None:
        """What the study has recorded stays: its seed, for one, is not the fit's."""
        given = vars(params) if isinstance(params, Namespace) else dict(params)
        plain = self._shareable(json.loads(json.dumps(given, default=str)))
        recorded = self.experiment.config.keys()
        super().log_hyperparams({key: value for key, value in plain.items() if key not in recorded})

    @rank_zero_only
    def finalize(self, status: str) -> None:
        self.experiment.summary.keys()  # The answer shows that all has arrived, before a DDP rank is ended.


class SilentLogger(DummyLogger):
    """Drops all that it is given, so that a callback that logs also runs in a fit that is not tracked."""

    def __init__(self, save_dir: str) -> None:
        super().__init__()
        self._save_dir = save_dir

    @property
    def save_dir(self) -> str:
        return self._save_dir

    @property
    def experiment(self) -> Any:
        return _SilentRun()


class _SilentRun:
    """Lightning's own stand-in fails on a run's parts, as in `run.summary[key] = 1` or `run.config.update(...)`."""

    def __getattr__(self, name: str) -> Self:
        if name.startswith("__"):  # Python's own protocols, such as that of copying.
            raise AttributeError(name)
        return self

    def __call__(self, *_: Any, **__: Any) -> Self:
        return self

    def __getitem__(self, key: Any) -> Self:
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def __iter__(self) -> Iterator[Any]:
        return iter(())  # With `__getitem__` alone, a loop over it would never end.
