"""LightningModules that train on epochs and score subjects."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from eegdx.core.config.components import Component
from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.models.network import Network
from eegdx.training.adversary import AdversarialHead
from eegdx.training.batches.datamodules import Batch, EpochDataModule
from eegdx.training.batches.epochs import read_evenly
from eegdx.training.batches.transforms import check_mixing
from eegdx.training.devices import keep_freed_memory
from eegdx.training.encoders import PretrainedEncoder
from eegdx.training.losses import LossFunction, NamedLoss
from eegdx.training.optimisation import OptimisedModule
from eegdx.training.recipe import ADAMW, COSINE, Named, check_loss, named
from eegdx.training.scoring import SubjectScores, weighted_loss
from eegdx.training.settings import Adversary, Speed

LEARNED = "_extra_state"
"""Torch's key, in a `state_dict`, for what `get_extra_state` gives."""
UNAVERAGED = "current_model_state"
"""Where Lightning's weight averaging keeps the module's own state in a checkpoint. `state_dict` holds the average."""
_TRAINED_ON: WeakKeyDictionary[nn.Module, set[str]] = WeakKeyDictionary()
"""The recordings that each user's own network was trained on, since it may be wrapped in a new module later."""


class SubjectModule(OptimisedModule):
    """The steps that our modules share. It logs `train_loss`, and the `validation_` and `test_` metrics of subjects.

    A module takes its shapes and its scaling from the first data module that it meets, or from a checkpoint.
    """

    network: Network

    def __init__(self, focal_gamma: float = 0.0, speed: Speed = Speed()) -> None:
        super().__init__()
        self.focal_gamma, self.speed = focal_gamma, speed
        self.signal: SignalInfo | None = None
        self.target: Target | None = None
        self.adversary: AdversarialHead | None = None
        self.named_loss: NamedLoss | None = None
        self._wanted_loss: list[Component | LossFunction] = []  # In a list, so that torch takes it for no layer.
        self.scores = SubjectScores()
        self.trained_on: set[str] = set()
        """The recordings, by their names in the cache, that the weights have seen."""
        self._compiled: Callable[[Tensor], Tensor] | None = None
        self._compiled_encoder: Callable[[Tensor], Tensor] | None = None
        self._loss: Tensor | None = None
        self._losses: list[Tensor] = []
        self._validated: dict[str, float] = {}
        self._resumed_random_state: dict[str, Tensor] = {}

    def use_loss(self, loss: Named | LossFunction | None) -> None:
        """It is built only for a fit, so a module predicts without its class. `hparams` holds no object."""
        check_loss(loss, self.focal_gamma)
        is_object = callable(loss) and not isinstance(getattr(loss, "func", loss), type)
        self.hparams["loss"] = None if is_object else named("loss", loss)
        if loss is not None:
            self._wanted_loss = [cast(LossFunction, loss) if is_object else self.hparams["loss"]]

    def build(self, signal: SignalInfo, target: Target) -> None:
        self.signal, self.target = signal, target

    def build_loss(self, target: Target, class_weighted: bool) -> None:
        if self._wanted_loss and self.named_loss is None:
            self.named_loss = NamedLoss(self._wanted_loss[0], target, class_weighted)

    def adapt(self, data: EpochDataModule) -> None:
        """Get ready for this data module. A Trainer calls it through `setup`."""
        if self.signal is None:
            self.build(data.signal, data.target)
        self._check(data)
        if len(data.train) and not self.network.scaling.is_fitted:
            self.network.scaling.load_state_dict(data.scaling().state_dict())
            self.trained_on |= _recordings(data.train)
        if self._is_to_fit(data):
            self.build_loss(data.target, data.hparams["class_weighted"])

    def attribution_inputs(self, data: Dataset, subject: str, cap: int | None) -> list[tuple[Tensor, Tensor]]:
        """The arguments of `forward` for up to `cap` of a subject's epochs, each with its training mean."""
        raise NotImplementedError

    def by_channel(self, sizes: list[Tensor]) -> Tensor:
        """Reduce the absolute attributions of those arguments to one value for each epoch and channel."""
        return sizes[0].mean(2)

    def setup(self, stage: str) -> None:
        self.get_ready(stage)

    def get_ready(self, stage: str) -> None:
        """Build the network for the Trainer's data module, which calls this before any callback is set up."""
        if isinstance(data := self._data, EpochDataModule):
            self.adapt(data)
            self.trainer.precision_plugin.convert_module(self)
        elif stage == "fit" or self.signal is None:
            raise UserError(f"{type(self).__name__} learns its scaling from the data module. Pass that to the Trainer.")

    def on_train_start(self) -> None:
        self._check(self._data)
        self.trained_on |= _recordings(self._data.train) | _recordings(self._data.validation)
        self._loss, self._losses = None, []
        _set_random_state(self._resumed_random_state, self.device)
        self._resumed_random_state = {}
        self.optimisation.check_monitor(self._data.target)
        self.check_plateau(is_validated=len(self._data.validation) > 0)
        keep_freed_memory()
        super().on_train_start()
        if self.speed.compile is not None:
            compiled: Callable[..., Any] = partial(torch.compile, **{"dynamic": False} | self.speed.compile)
            # Given a module's method, torch would skip any nn.Sequential. A compiled module would count as a layer.
            self._compiled = compiled(self.network.body).__call__
            if self.network.encoder:
                self._compiled_encoder = compiled(self.network.encoder).__call__

    def on_train_epoch_start(self) -> None:
        # The pass that StochasticWeightAveraging adds computes no gradients, and would take a step with old ones.
        self.zero_grad()

    def on_test_start(self) -> None:
        loader = self.trainer.predict_dataloaders if self.trainer.predicting else self.trainer.test_dataloaders
        if data := getattr(loader, "owner", None):
            self._check(data)
            if self.trained_on & _recordings(data.test):
                raise UserError("The network was trained on some of these test subjects. Build one for each fold.")

    def on_predict_start(self) -> None:
        self.on_test_start()

    def parameter_groups(self) -> list[dict[str, Any]]:
        of_encoder = ("encoder.", "network.encoder.")
        groups: list[dict[str, Any]] = [
            {"params": [weight for name, weight in self.named_parameters() if not name.startswith(of_encoder)]}
        ]
        if self.network.encoder:
            groups.append({"params": self.network.encoder.parameters(), "lr": self.hparams["encoder_learning_rate"]})
        return groups

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        inputs = self.network.prepared(batch.signals, batch.augment, self._compiled_encoder)
        labels, scaling = batch.labels, self.network.scaling
        assert labels is not None
        if labels.is_floating_point():
            labels = (labels - scaling.target_mean) / scaling.target_std
        if self.adversary is None:
            outputs, penalty = (self._compiled or self.network.body)(inputs), 0.0
        else:
            outputs, embedding = self.network.outputs_and_embedding(inputs)
            penalty = self.adversary(embedding, batch.rows)
        weights = batch.weights
        if mixture := getattr(batch.augment, "mixture", None):
            check_mixing(has_adversary=self.adversary is not None)
            outputs, labels, weights = mixture.spread(outputs, labels, weights)
        if self.named_loss is None:
            loss = weighted_loss(outputs, labels, weights, self.focal_gamma)
        else:
            loss = self.named_loss(outputs, labels, weights)
        self._loss = loss.detach()
        return loss + penalty

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        """Record the loss without the adversary's penalty, or else the loss that a subclass's own step returned."""
        self._losses.append(outputs["loss"] if self._loss is None else self._loss)
        self._loss = None
        super().on_train_batch_end(outputs, batch, batch_idx)

    def validation_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        outputs = self.network(batch.signals)
        if batch.labels is not None:
            values = outputs.float() if batch.labels.is_floating_point() else outputs.float().softmax(1)
            self.scores.update(values, batch.labels, batch.weights, batch.rows, batch.places)
        return outputs

    def test_step(self, batch: Batch, batch_idx: int = 0) -> dict[str, Any]:
        return self._answer(self.validation_step(batch), batch)

    def predict_step(self, batch: Batch, batch_idx: int = 0) -> dict[str, Any]:
        """The batch's `subject`, and as `outputs` the class probabilities, or the value, of each epoch."""
        return self._answer(self.network(batch.signals), batch)

    def on_validation_epoch_end(self) -> None:
        self._validated = self._log_scores("validation")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def on_train_epoch_end(self) -> None:
        self.end_pass()

    def end_pass(self) -> dict[str, float]:
        """Log and return the pass's metrics. A second call, as on resuming under `max_steps`, returns {}."""
        if not self._losses:
            return {}
        loss = float(self.trainer.strategy.reduce(torch.stack(self._losses).mean()))
        self.log("train_loss", loss, prog_bar=True)
        row = {"epoch": self.current_epoch, "train_loss": loss} | self._validated
        self._losses, self._validated = [], {}
        self.step_on_plateau(row)
        return row

    def get_extra_state(self) -> dict[str, Any]:
        """With this in its `state_dict`, a module can be built from a checkpoint, or from a spawned DDP process."""
        shapes = {"signal": asdict(self.signal), "target": asdict(self.target)} if self.signal and self.target else {}
        return shapes | {"trained_on": sorted(self.trained_on)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if "signal" in state:
            signal, target = SignalInfo(**state["signal"]), Target(**state["target"])
            if self.signal is None:
                self.build(signal, target)
            self.signal, self.target = signal, target
        self.trained_on.clear()
        self.trained_on.update(state["trained_on"])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["random_state"] = _random_state(self.device)
        checkpoint["whole_pass"] = not self._losses and self._loss is None
        # An averaged copy of the module does not know of the recordings that it was trained on since.
        checkpoint["state_dict"][LEARNED] = self.get_extra_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self._trainer and self.trainer.state.fn == "fit":
            self._resumed_random_state = checkpoint.get("random_state", {})
        # A checkpoint of weights alone leaves the module's extra state as it is.
        self.set_extra_state(checkpoint["state_dict"].setdefault(LEARNED, self.get_extra_state()))
        # These are needed only in training.
        unbuilt = tuple(f"{part}." for part in ("adversary", "named_loss") if getattr(self, part) is None)
        state = checkpoint["state_dict"]
        checkpoint["state_dict"] = {name: state[name] for name in state if not name.startswith(unbuilt)}
        if UNAVERAGED in checkpoint and self._trainer and self.trainer.state.fn != "fit":
            # The callback of a Trainer that has fitted would load the unaveraged weights for testing.
            checkpoint[UNAVERAGED] = checkpoint["state_dict"]

    @property
    def _data(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def _is_to_fit(self, data: EpochDataModule) -> bool:
        return len(data.train) > 0 and (self._trainer is None or self.trainer.state.fn == "fit")

    def _answer(self, outputs: Tensor, batch: Batch) -> dict[str, Any]:
        outputs = outputs.detach().cpu().double()  # In this order, since Apple's GPUs have no float64.
        return {"subject": batch.subject, "outputs": outputs if outputs.shape[1] == 1 else outputs.softmax(1)}

    def _log_scores(self, stage: str) -> dict[str, float]:
        found = self.scores.compute() if self.scores.update_called and not self.trainer.sanity_checking else {}
        self.scores.reset()
        scores = {f"{stage}_{name}": float(value) for name, value in found.items()}
        if scores:
            scores[f"{stage}_loss"] /= float(self.network.scaling.target_std) ** 2
        self.log_dict(scores)
        return scores

    def _check(self, data: EpochDataModule) -> None:
        pairs = [(name, self.signal, data.signal) for name in ("ch_names", "sfreq", "n_times")]
        for name, own, given in [*pairs, ("classes", self.target, data.target)]:
            if getattr(own, name) != getattr(given, name):
                raise UserError(
                    f"The network was trained with {name} {getattr(own, name)}, and cannot predict from data with "
                    f"{getattr(given, name)}. Read and clean the recordings with the study's own settings."
                )


class EpochModule(SubjectModule):
    """A LightningModule that trains a network on epochs.

    `network` is an `nn.Module`, or a `class_path` with any `init_args`, which checkpoints then remember. The other
    arguments mean what they do in `NeuralLearner`, and `encoder` and `encoder_learning_rate` what they do in
    `FineTuningLearner`.
    """

    def __init__(
        self,
        network: nn.Module | Component | Mapping[str, Any] | str | None = None,
        *,
        learning_rate: float = 0.002,
        weight_decay: float = 0.01,
        optimizer: Named = ADAMW,
        lr_scheduler: Named | None = COSINE,
        loss: Named | LossFunction | None = None,
        focal_gamma: float = 0.0,
        adversary: Adversary | Mapping[str, Any] | None = None,
        encoder: PretrainedEncoder | Mapping[str, Any] | None = None,
        encoder_learning_rate: float = 5e-5,
        speed: Speed | Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(focal_gamma, parse(Speed, speed, "speed"))
        if network is None:
            raise UserError("EpochModule has no network. Pass `network`, also to load one that had no class_path.")
        self.save_hyperparameters(ignore=["network", "loss"])
        self.optimise_by(EpochModule)
        self.use_loss(loss)
        if isinstance(network, nn.Module):
            self.network = cast(Network, network)  # Until `build` wraps it.
            self.trained_on = _TRAINED_ON.setdefault(network, self.trained_on)
        else:
            self.hparams["network"] = parse(Component, network, "network")
        self.hparams.update(describe(dict(self.hparams)))
        self._adversary = None if adversary is None else parse(Adversary, adversary, "adversary")
        self._encoder = encoder and parse(PretrainedEncoder, encoder, "encoder")  # type: ignore[type-abstract]

    def forward(self, microvolts: Tensor) -> Tensor:
        """The logits, or a column of values, for epochs of shape (batch, n_chans, n_times)."""
        return self.network(microvolts)

    def build(self, signal: SignalInfo, target: Target) -> None:
        body = self.hparams.get("network")
        encoder = self._encoder.build(signal) if self._encoder else None
        self.network = Network(Component.parse(body) if body else self.network, signal, target, encoder)
        super().build(signal, target)

    def adapt(self, data: EpochDataModule) -> None:
        data.read_with(None)
        is_new = self.signal is None or not self.network.scaling.is_fitted
        super().adapt(data)
        if is_new and self._encoder:
            self._encoder.load_into(self.network.encoder)
        fits = self._is_to_fit(data)
        if self._adversary and fits and getattr(self.adversary, "subjects", None) != data.train.subjects:
            self.adversary = AdversarialHead(self._adversary, data.train, self.network.embedding_width())

    def attribution_inputs(self, data: Dataset, subject: str, cap: int | None) -> list[tuple[Tensor, Tensor]]:
        epochs = read_evenly(data, subject, cap)
        return [(epochs, self.network.scaling.channel_mean.expand(1, *epochs.shape[1:]))]


def _random_state(device: torch.device) -> dict[str, Tensor]:
    """Lightning stores none, so dropout would draw other masks in a resumed fit."""
    state = {"cpu": torch.get_rng_state()}
    if device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(device)
    return state


def _set_random_state(state: Mapping[str, Tensor], device: torch.device) -> None:
    if "cpu" in state:
        torch.set_rng_state(state["cpu"].cpu())
    if "cuda" in state and device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda"].cpu(), device)


def _recordings(data: Dataset) -> set[str]:
    return {recording.folder.name for subject in data.subjects for recording in data.recordings[subject]}
