"""E-MDD's classifier: a frozen encoder's embedding, joined to the best biomarkers."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import stats
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from eegdx.core.config.components import Component
from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.core.numbers import evenly_spaced
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.data.target import Target
from eegdx.features import FeatureSet
from eegdx.features.summary import median
from eegdx.models.network import Embedding, Network
from eegdx.training.batches.datamodules import EpochDataModule
from eegdx.training.batches.epochs import Numbers, embed_epochs
from eegdx.training.devices import CPU, FULL
from eegdx.training.encoders import PretrainedEEGPT, PretrainedEncoder
from eegdx.training.losses import LossFunction
from eegdx.training.modules import UNAVERAGED, EpochModule, SubjectModule
from eegdx.training.recipe import ADAMW, COSINE, Named

Rows = NDArray[np.float32]


class Fusion(NamedTuple):
    """What is learned before the head: the best biomarkers, their medians, and the scaling of the joined vector."""

    names: NDArray[np.str_]
    medians: NDArray[np.float64]
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    precision: NDArray[np.str_] = np.array(FULL)
    """The precision of the embeddings in training. They are computed at the same one for every prediction."""

    def joined(self, latent: Rows, biomarkers: Rows) -> Rows:
        return np.hstack([latent, np.where(np.isnan(biomarkers), self.medians, biomarkers)], dtype=np.float32)

    def inputs(self, latent: Rows, biomarkers: Rows) -> Rows:
        """What the head takes, of shape (epochs, features, 1)."""
        return ((self.joined(latent, biomarkers) - self.mean) / self.scale).astype(np.float32)[:, :, None]


class FusionModule(SubjectModule):
    """Holds a frozen `encoder`, which is a pretrained one or a trained `EpochModule`, and trains the head, `network`.

    Each epoch is embedded once, and the batches hold the joined vectors. The arguments are `FusionLearner`'s.
    """

    encoder: nn.Module

    def __init__(
        self,
        encoder: PretrainedEncoder | EpochModule | Mapping[str, Any] | None = PretrainedEEGPT(),
        *,
        features: FeatureSet | Mapping[str, Any] = FeatureSet(preset="emdd"),
        k: int = 20,
        rank_with_validation: bool = False,
        epochs_per_recording: int | None = None,
        widths: Sequence[int] = (256, 64),
        drop_prob: float = 0.3,
        learning_rate: float = 0.001,
        weight_decay: float = 0.01,
        optimizer: Named = ADAMW,
        lr_scheduler: Named | None = COSINE,
        loss: Named | LossFunction | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["encoder", "loss"])
        self.optimise_by(FusionModule)
        self.use_loss(loss)
        if encoder is None:
            raise UserError("The encoder's network had no class_path. Pass encoder=EpochModule(network=...) again.")
        if isinstance(encoder, Mapping):
            is_network = "class_path" not in encoder
            encoder = EpochModule(**encoder) if is_network else parse(PretrainedEncoder, encoder)  # type: ignore[type-abstract]
        if isinstance(encoder, EpochModule):
            self.pretrained, self._trained = None, [encoder]  # In a list, so that torch takes it for no layer.
            self.hparams["encoder"] = dict(encoder.hparams) if "network" in encoder.hparams else None
        else:
            self.pretrained = self.hparams["encoder"] = encoder
        self.hparams.update(describe(dict(self.hparams)))
        self.features = parse(FeatureSet, features, "features")
        self.fusion: Fusion | None = None
        self._columns: Numbers | None = None
        self.embedding_device = CPU
        self.embeddings: dict[tuple[CleanRecording, str], Rows] = {}
        self._encoder_buffers: dict[str, Tensor] = {}

    def forward(self, microvolts: Tensor, biomarkers: Tensor | None = None) -> Tensor:
        """The logits or values, from epochs and any biomarkers in the order of `fusion.names`, with gradients."""
        names, medians, mean, scale, _ = self.learned
        if biomarkers is None:
            if len(names):
                raise UserError(f"This fusion model also needs each epoch's {len(names)} biomarkers, `fusion.names`.")
            biomarkers = microvolts.new_zeros(microvolts.shape[0], 0)
        filled = torch.where(biomarkers.isnan(), biomarkers.new_tensor(medians), biomarkers)
        joined = torch.cat([self.encoder(microvolts), filled], dim=1)
        return self.network(((joined - joined.new_tensor(mean)) / joined.new_tensor(scale))[:, :, None])

    @property
    def learned(self) -> Fusion:
        assert self.fusion is not None, "It is learned from the first data module."
        return self.fusion

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.signal:
            self.encoder.eval()
        return self

    def build(self, signal: SignalInfo, target: Target) -> None:
        if self.pretrained:
            self.encoder = copy.deepcopy(self.pretrained.frozen(signal))
        else:
            [trained] = self._trained
            if trained.signal is None:  # Its weights are about to come from a checkpoint.
                trained.build(signal, target)
            self.encoder, self.trained_on = Embedding(copy.deepcopy(trained.network)), set(trained.trained_on)
        self.encoder.requires_grad_(False).eval()
        super().build(signal, target)

    def build_head(self, fusion: Fusion, target: Target) -> None:
        head = Component("eegdx.models.FusionHead", {name: self.hparams[name] for name in ("widths", "drop_prob")})
        self.fusion, self.target, self.network = fusion, target, Network(head, len(fusion.mean), target)
        # A data module computes the vectors again only when it is given a new function.
        self._vectors, self._columns = partial(self._inputs), None

    def learn(self, data: EpochDataModule, precision: str) -> None:
        """Choose and scale the inputs of the head. Validation subjects take part at most in ranking the biomarkers."""
        if not (self.pretrained or self._trained[0].signal):
            raise UserError(
                "The encoder is an EpochModule that was never trained. Fit it, or use load_from_checkpoint."
            )
        if self.pretrained:
            self.pretrained.check_frozen(data.signal)
        self.build(data.signal, data.target)
        train, medians, scaler = data.train, pd.Series(dtype=float), StandardScaler()
        if self.hparams["k"]:
            ranked = train.joined(data.validation) if self.hparams["rank_with_validation"] else train
            rows = [median(self.candidates(ranked.recordings[subject])) for subject in ranked.subjects]
            table = pd.DataFrame(rows, ranked.labels.index, self.features.epoch_index(data.signal).name)
            medians = table[rank_biomarkers(table, ranked.labels, train.target).index[: self.hparams["k"]]].median()
        names = np.array(medians.index, str)
        self.fusion = Fusion(names, medians.to_numpy(), np.zeros(0), np.ones(0), np.array(precision))
        self._columns = None
        for subject in train.subjects:
            scaler.partial_fit(self.fusion.joined(*self.measured(train.recordings[subject])).astype(np.float64))
        self.fusion = self.fusion._replace(mean=scaler.mean_, scale=scaler.scale_)

    def inputs_key(self) -> list[Any]:
        """What the head's inputs follow from. The inputs themselves differ in their last digits between machines."""
        if self.pretrained:
            return [self.learned.names, self.pretrained.identity()]
        return [self.learned.names, [weights.tolist() for weights in self.encoder.parameters()]]

    def get_ready(self, stage: str) -> None:
        self.embedding_device = self.trainer.strategy.root_device
        if not isinstance(self._data, EpochDataModule):
            raise UserError("FusionModule embeds the recordings of the data module. Pass that to the Trainer.")
        if self.fusion is None:
            self.learn(self._data, self.trainer.precision)
        super().get_ready(stage)

    def on_train_start(self) -> None:
        super().on_train_start()
        self._encoder_buffers = {name: buffer.clone() for name, buffer in self.encoder.named_buffers()}

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        # StochasticWeightAveraging clears every batch norm's statistics, and a frozen one never measures them again.
        for name, buffer in self._encoder_buffers.items():
            self.encoder.get_buffer(name).copy_(buffer)

    def adapt(self, data: EpochDataModule) -> None:
        if not hasattr(self, "network"):
            self.build_head(self.learned, data.target)
        data.read_with(self._vectors)
        super().adapt(data)

    def chosen(self, recording: CleanRecording) -> Numbers:
        return evenly_spaced(recording.n_epochs, self.hparams["epochs_per_recording"])

    def index(self, names: Sequence[str] = ()) -> pd.DataFrame:
        """The feature index of these biomarkers, by default the chosen ones, with their `column` in `candidates`."""
        assert self.signal
        names = list(names or self.learned.names)
        index = self.features.epoch_index(self.signal)
        index = index.assign(column=np.arange(len(index))).set_index("name")
        if absent := [name for name in names if name not in index.index]:
            raise UserError(f"The model needs the biomarker {absent[0]}. Use the features that it was trained with.")
        return index.loc[names]

    def measured(self, recordings: Sequence[CleanRecording]) -> tuple[Rows, Rows]:
        """The embedding and the biomarkers of each epoch that is used, with NaN for a missing biomarker."""
        return np.concatenate([*map(self._embedded, recordings)]), self._biomarkers(recordings)

    def attribution_inputs(self, data: Dataset, subject: str, cap: int | None) -> list[tuple[Tensor, Tensor]]:
        recordings, names, mean = data.recordings[subject], self.learned.names, self.learned.mean
        places = [(recording, number) for recording in recordings for number in self.chosen(recording)]
        rows = evenly_spaced(len(places), cap)
        epochs = torch.from_numpy(np.stack([places[row][0].epochs()[places[row][1]] for row in rows]))
        biomarkers = self.learned.joined(np.empty((len(rows), 0), np.float32), self._biomarkers(recordings)[rows])
        centre = self._trained[0].network.scaling.channel_mean if not self.pretrained else torch.zeros(())
        usual = torch.from_numpy(mean[None, len(mean) - len(names) :].astype(np.float32))
        return [(epochs, centre.expand(1, *epochs.shape[1:])), (torch.from_numpy(biomarkers), usual)]

    def by_channel(self, sizes: list[Tensor]) -> Tensor:
        """A biomarker that belongs to a single channel adds to that channel's attribution, like one more sample."""
        assert self.signal
        samples, biomarkers = sizes
        own = self.index().channel.to_numpy(dtype=str)[:, None] == np.array(self.signal.ch_names)
        return samples.mean(2) + biomarkers @ biomarkers.new_tensor(own) / samples.shape[2]

    def get_extra_state(self) -> dict[str, Any]:
        own = {"fusion": [part.tolist() for part in self.fusion]} if self.fusion else {}
        return super().get_extra_state() | own | {"encoder": self.pretrained and self.pretrained.identity()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if self.pretrained:
            self.pretrained.require_identity(state["encoder"])
        super().set_extra_state(state)
        if self.target and state.get("fusion") != self.get_extra_state().get("fusion"):
            self.build_head(Fusion(np.array(state["fusion"][0], str), *map(np.array, state["fusion"][1:])), self.target)
            self.embeddings = {}
            if self._trainer:
                self._data.read_with(self._vectors)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.pretrained:  # Its weights are large, so only their digest is stored.
            for key in checkpoint.keys() & {"state_dict", UNAVERAGED}:
                checkpoint[key] = {n: value for n, value in checkpoint[key].items() if not n.startswith("encoder.")}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if self.pretrained:
            for key in checkpoint.keys() & {"state_dict", UNAVERAGED}:
                checkpoint[key] |= self.encoder.state_dict(prefix="encoder.")

    def _inputs(self, recording: CleanRecording) -> Rows:
        return self.learned.inputs(*self.measured([recording]))

    def _embedded(self, recording: CleanRecording) -> Rows:
        assert self.signal
        where = self.chosen(recording), self.embedding_device, (precision := str(self.learned.precision))
        if self.pretrained:
            return self.pretrained.embeddings(recording, self.signal, *where)
        if (recording, precision) not in self.embeddings:
            self.embeddings[recording, precision] = embed_epochs(self.encoder, recording, *where)
        return self.embeddings[recording, precision]

    def candidates(self, recordings: Sequence[CleanRecording]) -> Rows:
        assert self.signal
        return np.concatenate([self.features.epoch_values(r, self.signal)[self.chosen(r)] for r in recordings])

    def _biomarkers(self, recordings: Sequence[CleanRecording]) -> Rows:
        if not len(self.learned.names):
            return np.empty((sum(len(self.chosen(recording)) for recording in recordings), 0), np.float32)
        if self._columns is None:
            self._columns = self.index().column.to_numpy()
        return self.candidates(recordings)[:, self._columns]


def rank_biomarkers(table: pd.DataFrame, labels: pd.Series, target: Target) -> pd.Series:
    """p-values, smallest first: Mann-Whitney's, or Kruskal-Wallis's for more classes, or Spearman's for a number.

    `table` has a row per subject. A column with fewer than two distinct values is left out.
    """
    table = table.loc[labels.index, table.nunique() > 1]
    values, outcome = table.fillna(table.median()).to_numpy(), labels.to_numpy()
    if target.is_regression:
        p = stats.pearsonr(stats.rankdata(values, axis=0), stats.rankdata(outcome)[:, None], axis=0).pvalue
    else:
        groups = [values[outcome == label] for label in np.unique(outcome)]
        p = (stats.mannwhitneyu(*groups, method="asymptotic") if len(groups) == 2 else stats.kruskal(*groups)).pvalue
    return pd.Series(p, table.columns).sort_values(kind="stable")
