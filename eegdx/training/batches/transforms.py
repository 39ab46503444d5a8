"""Augmentations that the settings name by `class_path`: Braindecode's, or a user's own."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor, nn

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.data.store import SignalInfo

_TRIAL_EPOCHS = 16


class Mixture(NamedTuple):
    """As Braindecode's Mixup gives it: an epoch is `share` of the one at `first`, and the rest of that at `second`."""

    first: Tensor
    second: Tensor
    share: Tensor

    def spread(self, outputs: Tensor, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each output twice, with the label of each of its two epochs, and weighted by that epoch's share."""
        sources = torch.cat([self.first, self.second])
        shares = torch.cat([self.share, 1 - self.share]).to(weights)
        return torch.cat([outputs, outputs]), labels[sources], 2 * shares * weights[sources]


class Transforms:
    """Applies them in turn to a batch. What they draw depends on the batch's seed alone, so a fit resumes exactly."""

    def __init__(self, components: Sequence[Component], signal: SignalInfo) -> None:
        self._transforms = [(component.class_path, _built(component, signal)) for component in components]
        self.mixes = False
        """Whether any of them mixes epochs."""
        if components:
            self._try_out(signal)

    def __call__(self, signals: Tensor, seed: Tensor) -> tuple[Tensor, Mixture | None]:
        if not self._transforms:
            return signals, None
        mixture = None
        with _seeded(seed) as state:
            for name, transform in self._transforms:
                if _is_braindecodes(transform):
                    changed, mixed = _through_braindecode(name, transform, signals, state)
                else:
                    changed, mixed = transform(signals), None
                if not isinstance(changed, Tensor) or changed.shape != signals.shape:
                    raise UserError(f"The augmentation {name} must return a tensor of the shape that it was given.")
                if mixture and mixed:
                    raise UserError("augmentation.transforms mixes the epochs twice. Keep one Mixup.")
                signals, mixture = changed.to(signals.dtype), mixture or mixed
        return signals, mixture

    def _try_out(self, signal: SignalInfo) -> None:
        shape = (_TRIAL_EPOCHS, signal.n_chans, signal.n_times)
        try:
            _, mixture = self(torch.randn(shape, generator=torch.Generator().manual_seed(0)), torch.zeros(1).long())
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
            raise UserError(f"augmentation.transforms fails on a batch of shape {shape}: {error}") from error
        self.mixes = mixture is not None


def check_mixing(has_adversary: bool) -> None:
    if has_adversary:
        raise UserError(
            "Mixup blends the epochs of several subjects, so the adversary has no confound to predict. Take out the "
            "adversary, or Mixup."
        )


def _built(component: Component, signal: SignalInfo) -> Any:
    component.check()
    known = {
        "sfreq": signal.sfreq,
        "n_chans": signal.n_chans,
        "n_times": signal.n_times,
        "ordered_ch_names": list(signal.ch_names),
        "sensors_positions_matrix": np.transpose(signal.positions),
    }
    try:
        with _seeded(torch.zeros(1).long()):
            return component.build(**{name: value for name, value in known.items() if component.accepts(name)})
    except AssertionError as error:  # Braindecode checks its arguments in this way.
        raise UserError(f"{component.class_path} cannot be built from {component.init_args}: {error}") from error


@contextmanager
def _seeded(seed: Tensor) -> Iterator[np.random.RandomState]:
    """Seeds the global generators for the block alone, and gives one more for Braindecode."""
    python, numpy, of_torch, own = np.random.SeedSequence(seed.tolist()).generate_state(4).tolist()
    with isolate_rng(include_cuda=False):
        random.seed(python)
        np.random.seed(numpy)
        torch.default_generator.manual_seed(of_torch)
        yield np.random.RandomState(own)


def _is_braindecodes(transform: Any) -> bool:
    """By name, since importing Braindecode takes seconds."""
    return any(base.__module__ == "braindecode.augmentation.base" for base in type(transform).__mro__)


def _through_braindecode(
    name: str, transform: nn.Module, signals: Tensor, state: np.random.RandomState
) -> tuple[Tensor, Mixture | None]:
    """It gets the epochs' positions in place of labels, which show afterwards what became of each epoch."""
    _draw_from(state, transform)
    positions = torch.arange(len(signals), device=signals.device)
    changed, sources = transform(signals, positions)
    if isinstance(sources, tuple) and all(len(part) == len(signals) for part in sources):
        return changed, Mixture(*sources)
    if isinstance(sources, tuple) or not torch.equal(sources, positions):
        raise UserError(
            f"The augmentation {name} builds new epochs by their labels, which would belong to no one subject and so "
            "have no weight in the loss. Take it out."
        )
    return changed, None


def _draw_from(state: np.random.RandomState, transform: Any) -> None:
    transform.rng = state
    for part in getattr(transform, "transforms", ()):
        _draw_from(state, part)
