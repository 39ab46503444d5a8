"""Lightning's weight averaging, which keeps its average in a copy of the module and has no public way to read it."""

from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import EarlyStopping, StochasticWeightAveraging, Timer, WeightAveraging
from torch import Tensor, nn

from eegdx.core.errors import UserError

NO_AVERAGE = (
    "The fit ends before its weight averaging has an average to give. "
    "Start the averaging earlier in trainer.callbacks, or train for longer."
)


def validates_what_is_kept(trainer: Trainer) -> bool:
    """Whether the weights under validation could be the fit's result, so their metric may choose or stop a pass."""
    for callback in _averagers(trainer):
        # The one averages only for the end of the fit. The other validates the untrained network until it starts.
        if isinstance(callback, StochasticWeightAveraging) or not callback._average_model.n_averaged:
            return False
    return True


def weights_at_end(trainer: Trainer, network: nn.Module) -> dict[str, Tensor]:
    """The weights that the fit would give if this pass were its last. Empty if they would not be the average yet."""
    if not (averagers := _averagers(trainer)):
        return network.state_dict()
    callback, average = averagers[0], averagers[0]._average_model
    if isinstance(callback, WeightAveraging):
        return _module_of(callback).network.state_dict() if average.n_averaged else {}
    if trainer.current_epoch < callback.swa_start or trainer.current_epoch + 1 < (trainer.max_epochs or 0):
        return {}
    # Batch-norm statistics are not averaged, but measured in a pass that the callback adds.
    return network.state_dict() | dict(average.network.named_parameters(remove_duplicate=False))


def replace_average(trainer: Trainer, weights: dict[str, Tensor]) -> None:
    """After a fit, the callback still puts its average into every validation and checkpoint of that Trainer."""
    for callback in _averagers(trainer):
        if isinstance(callback, WeightAveraging):
            _module_of(callback).network.load_state_dict(weights)


def check_averaging(trainer: Trainer) -> None:
    averagers = _averagers(trainer)
    if len(averagers) > 1:
        raise UserError("trainer.callbacks has two callbacks that average the weights. Keep one.")
    if any(isinstance(callback, StochasticWeightAveraging) for callback in averagers):
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        if trainer.max_steps != -1 or any(isinstance(callback, EarlyStopping | Timer) for callback in callbacks):
            raise UserError(
                "StochasticWeightAveraging gives its average only after the last of max_epochs passes. Take out "
                "max_steps, max_time, fast_dev_run and callbacks that stop early, or use EMAWeightAveraging."
            )


def check_averaging_starts(trainer: Trainer) -> None:
    """To be called when training starts, since only then is the number of steps known."""
    for callback in _averagers(trainer):
        if isinstance(callback, StochasticWeightAveraging):
            starts = callback.swa_start <= callback.swa_end
        else:
            steps, passes = range(int(trainer.estimated_stepping_batches)), range(trainer.max_epochs or 0)
            by_step = any(callback.should_update(step_idx=step) for step in steps)
            starts = by_step or any(callback.should_update(epoch_idx=number) for number in passes)
        if not starts:
            raise UserError(NO_AVERAGE)


def _module_of(callback: Any) -> Any:
    return callback._average_model.module


def _averagers(trainer: Trainer) -> list[Any]:
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    return [callback for callback in callbacks if isinstance(callback, WeightAveraging | StochasticWeightAveraging)]
