"""Lawhern et al., "EEGNet: a compact convolutional neural network for EEG-based brain-computer interfaces"."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from eegdx.models.cpu_layers import Dropout, elu
from eegdx.models.front_end import FrontEnd


class EEGNet(FrontEnd):
    """Braindecode's EEGNet on a fast path. Each loads the other's `state_dict`, and the arguments have the same names.

    The batch norms' momentum is torch's 0.1: with Braindecode's 0.01 the running statistics lag in short runs.
    """

    def __init__(
        self,
        n_chans: int,
        n_outputs: int,
        n_times: int,
        *,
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
        self.bnorm_1 = nn.BatchNorm2d(width, momentum=batch_norm_momentum, eps=batch_norm_eps)
        self.elu_1 = nn.ELU()
        self.pool_1 = nn.AvgPool2d((1, pool1_kernel_size))
        self.drop_1 = Dropout(drop_prob, channels_last=True)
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
        self.drop_2 = Dropout(drop_prob, channels_last=True)
        classifier = nn.Conv2d(F2, n_outputs, (1, n_pooled))
        nn.init.zeros_(classifier.get_parameter("bias"))
        self.final_layer = nn.Sequential(OrderedDict(conv_classifier=classifier, flatten=nn.Flatten()))

    def forward(self, x: Tensor) -> Tensor:
        # On a CPU, oneDNN's bf16 convolution with channels last can loop for ever.
        with torch.autocast("cpu", enabled=False):
            x = self.drop_1(self.pool_1(elu(self.elu_1, self.bnorm_1(self.filtered(x)))))
            x = self.conv_separable_point(self.conv_separable_depth(x))
            return self.final_layer(self.drop_2(self.pool_2(elu(self.elu_2, self.bnorm_2(x)))))
