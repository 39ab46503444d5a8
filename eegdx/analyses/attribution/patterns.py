"""The activation patterns of linear models, by feature and by channel and band."""

import pandas as pd

from eegdx.core.figures import SEQUENTIAL, Figure, new_figure
from eegdx.core.findings import Block, Plot, Table
from eegdx.data.dataset import Dataset
from eegdx.features.family import spoken

_MOST_CHANNEL_NAMES = 33


def pattern_blocks(model: str, features: pd.DataFrame, data: Dataset) -> list[Block]:
    caption = (
        f"The activation pattern of {model}: how strongly each feature varies with the model's output. "
        "A weight would mislead, since it can be large on a feature that only cancels noise."
    )
    shown = [name for name in ("label", "importance", "high_values_suggest") if name in features]
    table = Table(f"pattern_features_{model}", caption, features.drop(columns="folds"), rows=10, columns=shown)
    placed = features[features.channel.isin(data.signal.ch_names) & (features.band != "")]
    if placed.empty:
        return [table]
    # A mean, because a wide band has more features than a narrow one.
    cells = placed.groupby(["channel", "band"]).importance.mean().sort_values(ascending=False, kind="stable")
    grid = cells.unstack("channel").reindex(index=features.attrs["bands"], columns=data.signal.ch_names)
    figure = _grid_figure(grid.dropna(how="all").dropna(how="all", axis=1))
    caption = f"Where and in which band the EEG varies with the output of {model}."
    return [Plot(f"pattern_{model}", caption, figure, cells.reset_index()), table]


def _grid_figure(grid: pd.DataFrame) -> Figure:
    figure, [ax] = new_figure(size=(7.5, 1.2 + 0.3 * len(grid)))
    image = ax.imshow(grid.to_numpy(), cmap=SEQUENTIAL, aspect="auto", origin="lower")
    every = -(-grid.shape[1] // _MOST_CHANNEL_NAMES)
    ax.set_xticks(range(0, grid.shape[1], every), grid.columns[::every], rotation=90, fontsize=8)
    ax.set_yticks(range(len(grid)), map(spoken, grid.index))
    figure.colorbar(image, ax=ax, label="Size of the pattern")
    return figure
