"""The pictures of one recording, as what its page's SVG needs. Matplotlib is far too slow for thousands of them."""

import io
import math
from base64 import b64encode
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from eegdx.core.numbers import evenly_spaced
from eegdx.core.scalp_map import ScalpMap
from eegdx.data.cleaning.excerpt import RATE, SECONDS, Excerpt, Traces
from eegdx.data.reading.stretches import runs
from eegdx.evaluation.weighted import Floats

LANE = 60
"""A channel's height in the picture."""
SECOND = 2 * RATE
"""A second's width, in which a sample is 2 wide."""
PLOT = (260, 150)
TIMELINE = (1200, 60)
_USUAL_CHANNELS = 21
_SCALES = np.array([step * 10.0**power for power in range(-3, 10) for step in (1, 2, 5)])
_MOST_TICKS = 15
_MOST_LISTED = 5


def shown_channels(channels: Sequence[str], named: Collection[str]) -> list[str]:
    """All of a clinical montage. Of a dense cap, every named channel and others from across the montage."""
    spread = np.array(channels)[evenly_spaced(len(channels), _USUAL_CHANNELS)]
    return [name for name in channels if name in named or name in spread]


def panels(excerpt: Excerpt, channels: Sequence[str]) -> list[dict[str, Any]]:
    sizes = [
        2 * np.quantile(np.abs(np.nan_to_num(values)), 0.98) for values in (excerpt.after or excerpt.before).values()
    ]
    scale = _round_up(np.median(sizes or [1]))
    starts, stops, _, kept = excerpt.epochs
    rejected = np.clip(np.column_stack([starts, stops])[kept == 0] - excerpt.onset, 0, SECONDS) * SECOND
    parts: list[tuple[str, Traces, float, list[list[float]]]] = [
        ("Before cleaning", excerpt.before, excerpt.onset, []),
        ("After cleaning", excerpt.after, excerpt.onset, rejected[rejected[:, 0] < rejected[:, 1]].round().tolist()),
        ("The largest kept epoch", excerpt.largest, excerpt.largest_onset, []),
    ]
    return [
        {
            "title": title,
            "scale": f"{scale:g}",
            "paths": _paths(traces, channels, scale),
            "ticks": _whole_seconds(onset, max(map(len, traces.values())) / RATE),
            "rejected": shaded,
        }
        for title, traces, onset, shaded in parts
        if traces
    ]


def timeline(excerpt: Excerpt) -> dict[str, Any] | None:
    """A bar for each epoch's greatest range. Where epochs are narrower than a unit, the highest bar stands for them."""
    starts, stops, ranges, kept = excerpt.epochs[:, excerpt.epochs[0].argsort()]
    if not len(starts):
        return None
    (width, height), end, is_kept = TIMELINE, stops.max(), kept > 0
    top = _round_up(2 * np.median(ranges))
    heights = np.ceil(np.clip(ranges / top, 0.05, 1) * height).astype(int)
    lefts, rights = (starts * width / end).astype(int), (stops * width / end).astype(int)
    bars = {}
    for name, chosen in (("kept", is_kept), ("rejected", ~is_kept)):
        highest: dict[tuple[int, int], int] = {}
        for left, right, size in zip(lefts[chosen], rights[chosen], heights[chosen], strict=True):
            highest[left, right] = max(size, highest.get((left, right), 0))
        bars[name] = "".join(
            f"M{left} {height}v-{size}h{max(right - left, 1)}v{size}z" for (left, right), size in highest.items()
        )
    step = max(1, _round_up(end / _MOST_TICKS))
    largest = np.flatnonzero(is_kept)[np.argsort(-ranges[is_kept], kind="stable")[:_MOST_LISTED]]
    return {
        "bars": bars,
        "top": f"{top:g}",
        "ticks": {f"{second:g}": round(second * width / end) for second in np.arange(0, end, step)},
        "largest": [f"{_stretch(starts[i], stops[i])} ({ranges[i]:.0f} µV)" for i in largest],
        "rejected": [_stretch(starts[first], stops[after - 1]) for first, after in runs(~is_kept)],
    }


def component_maps(excerpt: Excerpt, scalp: ScalpMap) -> list[tuple[str, str]]:
    """Each removed component's class, and its map as the address of a PNG, from blue through white to red."""
    from PIL import Image

    maps = []
    for kind, weights in excerpt.components:
        # A component's sign is arbitrary, so its strongest channel is always red.
        values = np.nan_to_num(scalp.image(weights / weights[np.abs(weights).argmax()]))
        levels = np.round(8 * values.clip(-1, 1))[..., None] / 8
        ends = np.where(levels > 0, (178, 24, 43), (33, 102, 172))
        picture, file = Image.fromarray((255 + np.abs(levels) * (ends - 255)).astype(np.uint8)), io.BytesIO()
        picture.save(file, "PNG")
        maps.append((kind, f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"))
    return maps


def spectrum(curves: dict[str, Floats], highest: float) -> dict[str, Any] | None:
    curves = {name: curve[:, (curve[0] <= highest) & np.isfinite(curve[1])] for name, curve in curves.items()}
    curves = {name: curve for name, curve in curves.items() if curve.size}
    if not curves:
        return None
    (width, height), levels = PLOT, np.concatenate([curve[1] for curve in curves.values()])
    top = 10 * int(levels.max() // 10 + 1)
    bottom = max(10 * int(levels.min() // 10), top - 80)
    step = 10 * -(-(top - bottom) // 40)

    def points(curve: Floats) -> str:
        x, y = curve[0] * width / highest, (top - curve[1].clip(bottom)) * height / (top - bottom)
        return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x.tolist(), y.tolist(), strict=True))

    return {
        "curves": {name: points(curve) for name, curve in curves.items()},
        "x": {hz: round(hz * width / highest) for hz in range(0, int(highest) + 1, 10 * -(-int(highest) // 80))},
        "y": {db: round((top - db) * height / (top - bottom)) for db in range(top, bottom - 1, -step)},
    }


def _round_up(value: Any) -> float:
    return float(_SCALES[min(_SCALES.searchsorted(value), len(_SCALES) - 1)])


def _stretch(start: float, stop: float) -> str:
    """As it is written in the sheet."""
    return f"{round(start, 1):.10g} to {round(stop, 1):.10g}"


def _whole_seconds(onset: float, length: float) -> dict[int, int]:
    seconds = range(math.ceil(onset - 1e-6), math.floor(onset + length + 1e-6) + 1)
    return {second: round((second - onset) * SECOND) for second in seconds}


def _paths(traces: Traces, channels: Sequence[str], scale: float) -> dict[str, str]:
    """Whole, relative steps keep a page small. Positive is up, and a trace is cut off two channels away."""
    paths = dict.fromkeys(channels, "")
    for lane, name in enumerate(channels):
        if len(values := traces.get(name, ())) > 1:
            heights = np.round(LANE * (lane + 1 - np.clip(np.nan_to_num(values) / scale, -2, 2))).astype(int)
            steps = " 2 ".join(map(str, np.diff(heights).tolist())).replace(" -", "-")
            paths[name] = f"M0 {heights[0]}l2 {steps}"
    return paths
