"""A plain convolutional baseline."""

from collections.abc import Sequence

from torch import Tensor, nn

from eegdx.models.cpu_layers import Dropout


class CNN1D(nn.Module):
    """MARKER's plain convolutional baseline.

    It has a block for each kernel length, each twice as wide and half as long as the one before, and then takes the
    mean over time.

    Args:
        base_filters: The number of filters in the first block.
        kernel_lengths: The length of each block's filters, in samples at that depth.
        drop_prob: The dropout probability after each block.
    """

    def __init__(
        self,
        n_chans: int,
        n_outputs: int,
        *,
        base_filters: int = 16,
        kernel_lengths: Sequence[int] = (15, 9, 5),
        drop_prob: float = 0.25,
    ) -> None:
        super().__init__()
        widths = [n_chans, *(base_filters * 2**depth for depth in range(len(kernel_lengths)))]
        self.blocks = nn.Sequential()
        for inputs, outputs, length in zip(widths, widths[1:], kernel_lengths, strict=False):
            convolution = nn.Conv1d(inputs, outputs, length, padding=length // 2, bias=False)
            self.blocks.append(
                nn.Sequential(convolution, nn.BatchNorm1d(outputs), nn.ReLU(), nn.AvgPool1d(2), Dropout(drop_prob))
            )
        self.final_layer = nn.Linear(widths[-1], n_outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.final_layer(self.blocks(x).mean(-1))
