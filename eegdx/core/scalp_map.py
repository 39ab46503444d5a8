"""A value for each electrode, drawn over a head that is seen from above."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CENTRE = (0, 0.015, 0.04)
"""Of the skull, in metres of MNE's head frame."""
_PIXELS = 64
_REACH = 0.55
"""In radii of the head. Further from every electrode, a colour would be invented."""


class ScalpMap:
    """It interpolates once for any number of maps, which is far quicker than MNE's `plot_topomap` for each."""

    def __init__(self, positions: ArrayLike) -> None:
        from scipy.interpolate import RBFInterpolator

        x, y, z = (np.asarray(positions) - _CENTRE).T
        radii, angles = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
        radii *= 0.92 / max(radii.max(), np.pi / 2)
        self.points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
        steps = (np.arange(_PIXELS) + 0.5) * 2 / _PIXELS - 1
        grid = np.stack(np.meshgrid(steps, -steps), axis=-1).reshape(-1, 2)
        # The smoothing allows two bipolar pairs the same midpoint.
        self._weights = RBFInterpolator(self.points, np.eye(len(x)), kernel="linear", smoothing=1e-6)(grid)
        self._weights[np.linalg.norm(grid[:, None] - self.points, axis=2).min(axis=1) > _REACH] = np.nan

    def image(self, values: ArrayLike) -> np.ndarray:
        """With the front in the first row, and the left in the first column."""
        return np.asarray(self._weights @ np.asarray(values, dtype=float)).reshape(_PIXELS, _PIXELS)

    def draw(self, ax: "Axes", values: ArrayLike, centre: tuple[float, float], radius: float, **colours: Any) -> Any:
        """Returns the image. The panel's y axis must point down."""
        from matplotlib.patches import Circle

        x, y = centre
        extent = (x - radius, x + radius, y + radius, y - radius)
        image = ax.imshow(self.image(values), extent=extent, interpolation="nearest", **colours)
        ax.add_artist(head := Circle(centre, radius, fill=False, linewidth=0.8))
        image.set_clip_path(head)
        ax.plot(x + radius * np.array([-0.16, 0, 0.16]), y - radius * np.array([0.99, 1.14, 0.99]), "k", lw=0.8)
        size = 1.6 if len(self.points) <= 64 else 0.6
        ax.plot(x + radius * self.points[:, 0], y - radius * self.points[:, 1], "ko", markersize=size, mew=0)
        return image
