"""Lightning's logger for a run that a study has opened in Weights & Biases."""

import json
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from lightning.pytorch.loggers import WandbLogger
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
