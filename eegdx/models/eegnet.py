"""Lawhern et al., "EEGNet: a compact convolutional neural network for EEG-based brain-computer interfaces"."""

from collections import OrderedDict
from itertools import pairwise

import numpy as np
import torch
from scipy.signal import firwin
from torch import Tensor, nn
from torch.nn import functional

from eegdx.models import cpu_kernels, paths
from eegdx.models.cpu_layers import Dropout
from eegdx.models.front_end import FrontEnd, pool_length


class EEGNet(FrontEnd):
    """A compact convolutional network: a faster implementation of Braindecode's EEGNet.

    Given the same weights, the two have equal outputs, gradients and batch-norm statistics. Each loads the other's
    `state_dict`, and the arguments have the same names.

    Two defaults differ, because a small cohort gives only a few hundred training steps. The batch norms' momentum is
    0.1, since with 0.01 the running statistics lag. And the temporal filters may start as band-pass filters: random
    ones may all converge on the strongest rhythm, and never find an effect in a weaker band.

    Args:
        band_pass_start: Whether the temporal filters start as band-pass filters. By default they do if `sfreq` shows
            them to last half a second.
        F1: The number of temporal filters.
        D: The number of spatial filters for each temporal one.
        F2: The number of filters in the separable convolution. By default, F1 × D.
        kernel_length: The length of the temporal filters, in samples.
        depthwise_kernel_length: The length of the separable convolution's filters, in pooled samples.
        pool1_kernel_size: The number of samples that the first pooling averages.
        pool2_kernel_size: The number that the second pooling averages.
        conv_spatial_max_norm: The limit on the norm of each spatial filter.
        batch_norm_momentum: The weight of each batch in the batch norms' running statistics.
        batch_norm_eps: What the batch norms add to the variance.
        drop_prob: The dropout probability.
    """

    def __init__(
        self,
        n_chans: int,
        n_outputs: int,
        n_times: int,
        *,
        sfreq: float | None = None,
        band_pass_start: bool | None = None,
        F1: int = 8,
        D: int = 2,
        F2: int | None = None,
        kernel_length: int = 64,
        depthwise_kernel_length: int = 16,
        pool1_kernel_size: int = 4,
        pool2_kernel_size: int = 8,
        conv_spatial_max_norm: float = 1.0,
        batch_norm_momentum: float = 0.1,
        batch_norm_eps: float = 1e-3,
        drop_prob: float = 0.25,
    ) -> None:
        super().__init__(n_chans, F1, D, kernel_length, conv_spatial_max_norm, batch_norm_momentum, batch_norm_eps)
        width, F2 = F1 * D, F2 or F1 * D
        # Padding by half a kernel adds a sample when the kernel's length is even.
        n_pooled = (n_times + 1 - kernel_length % 2) // pool1_kernel_size
        n_pooled = (n_pooled + 1 - depthwise_kernel_length % 2) // pool2_kernel_size
        if n_pooled < 1:
            raise ValueError(f"epochs of {n_times} samples are too short. Use longer epochs or smaller pools")
        if band_pass_start is None:
            # Shorter filters cannot separate the slow bands, and would start as near copies of each other.
            band_pass_start = sfreq is not None and kernel_length / sfreq >= 0.5
        if band_pass_start:
            if sfreq is None:
                raise ValueError("band_pass_start needs sfreq, the sampling rate in Hz")
            self.conv_temporal.weight.detach().copy_(_band_passes(F1, kernel_length, sfreq)[:, None, None])
        self.bnorm_1 = nn.BatchNorm2d(width, momentum=batch_norm_momentum, eps=batch_norm_eps)
        self.elu_1 = nn.ELU()
        self.pool_1 = nn.AvgPool2d((1, pool1_kernel_size))
        self.drop_1 = Dropout(drop_prob)
        self.conv_separable_depth = nn.Conv2d(
            width,
            width,
            (1, depthwise_kernel_length),
            padding=(0, depthwise_kernel_length // 2),
            groups=width,
            bias=False,
        )
        self.conv_separable_point = nn.Conv2d(width, F2, 1, bias=False)
        self.bnorm_2 = nn.BatchNorm2d(F2, momentum=batch_norm_momentum, eps=batch_norm_eps)
        self.elu_2 = nn.ELU()
        self.pool_2 = nn.AvgPool2d((1, pool2_kernel_size))
        self.drop_2 = Dropout(drop_prob)
        classifier = _Classifier(F2, n_outputs, (1, n_pooled))
        nn.init.zeros_(classifier.get_parameter("bias"))
        self.final_layer = nn.Sequential(OrderedDict(conv_classifier=classifier, flatten=nn.Flatten()))

    def forward(self, x: Tensor) -> Tensor:
        with paths.full_precision_on_cpu(x):
            x = self.drop_1(self.first_block(x, self.bnorm_1, self.elu_1, self.pool_1))
            return self.final_layer(self.drop_2(self._second_block(x)))

    def _second_block(self, x: Tensor) -> Tensor:
        depth, point = self.conv_separable_depth, self.conv_separable_point
        if not cpu_kernels.can_run(x, self.bnorm_2, depth, point, self.elu_2, self.pool_2):
            return self.pool_2(self.elu_2(self.bnorm_2(point(depth(x)))))
        x = cpu_kernels.mix(point.weight.flatten(1), cpu_kernels.Depthwise.apply(x.squeeze(2), depth.weight.flatten(1)))
        return cpu_kernels.norm_elu_pool(x, self.bnorm_2, pool_length(self.pool_2)).unsqueeze(2)


def _band_passes(count: int, length: int, sfreq: float) -> Tensor:
    """FIR filters whose bands divide 2 to 45 Hz evenly on a log scale, as large as torch's random ones would be."""
    top = min(45.0, 0.45 * sfreq)
    bands = pairwise(np.geomspace(min(2.0, top / 2), top, count + 1))
    filters = torch.tensor(np.array([firwin(length, band, pass_zero=False, scale=False, fs=sfreq) for band in bands]))
    return functional.normalize(filters) / 3**0.5


class _Classifier(nn.Conv2d):
    """A convolution as large as its input is a linear layer, whose gradients take a fraction of the time."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return functional.linear(x.flatten(1), self.weight.flatten(1), self.bias)
        return super().forward(x)
