"""E-MDD's classifier of an embedding joined to biomarkers."""

from collections import OrderedDict

from torch import nn


class FusionHead(nn.Sequential):
    """The small classifier on top of an encoder's embedding.

    Its input has the shape of an epoch, (batch, features, 1), so that it trains as every other network does.

    Args:
        widths: The numbers of units in its two hidden layers.
        drop_prob: The dropout probability after each.
    """

    def __init__(
        self, n_chans: int, n_outputs: int, *, widths: tuple[int, int] = (256, 64), drop_prob: float = 0.3
    ) -> None:
        first, second = widths
        layers = OrderedDict(
            flatten=nn.Flatten(),
            fusion=nn.Linear(n_chans, first),
            norm=nn.BatchNorm1d(first),
            relu_1=nn.ReLU(),
            drop_1=nn.Dropout(drop_prob),
            hidden=nn.Linear(first, second),
            relu_2=nn.ReLU(),
            drop_2=nn.Dropout(drop_prob),
            final_layer=nn.Linear(second, n_outputs),
        )
        super().__init__(layers)
