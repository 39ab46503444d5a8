"""One person's page. Its pictures are written as SVG by hand, since Matplotlib takes too long for hundreds of pages."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eegdx.core.figures import DIVERGING
from eegdx.core.scalp_map import ScalpMap
from eegdx.core.words import capitalised, counted, listed
from eegdx.evaluation.weighted import Floats
from eegdx.report.external import side_by_side
from eegdx.report.facts import ModelFacts
from eegdx.report.page import template
from eegdx.report.stated import StatedConclusion
from eegdx.results.person import Deviations, Group, Healthy, Person, Spectra, Standing
from eegdx.screening.appearance import bands

_UNITS = {"power": "dB", "asymmetry": "dB", "level": "dB", "alpha_peak": "Hz", "slope": "dB/decade"}
_TITLES = {"level": "overall level", "alpha_peak": "alpha peak", "slope": "spectral slope"}
_STRONGEST_Z = 4
_PLOT = (420, 170)


@dataclass(frozen=True)
class PersonPages:
    """What the pages of one call share."""

    facts: ModelFacts
    model: str
    """The one that they are about."""

    def html(self, person: Person) -> str:
        row, deviations = person.row, person.deviations
        conditions = [self._condition(name) for name in self.facts.signal.conditions]
        return template("person.html", autoescape=True).render(
            facts=self.facts,
            conclusion=self._conclusion,
            model_scores=self._model_scores,
            validation=self._validation,
            person=person,
            row=row,
            is_scored=pd.notna(row["score"]),
            known=pd.notna,
            number=_number,
            spread=_spread,
            score_name=self._score_name(row),
            percentile=_percentile(row["percentile"]),
            healthy=person.healthy and self._healthy(person.healthy),
            conditions=conditions,
            bands={name: f"{low:g}–{high:.0f} Hz" for name, (low, high) in bands(self.facts.signal).items()},
            plot=_PLOT,
            spectra=person.spectra and _spectra(person.spectra),
            maps=deviations and self._maps(deviations),
            electrodes=(self._scalp.points * [1, -1]).round(3).tolist(),
            colour_scale=self._colour_scale,
            strongest=_STRONGEST_Z,
            measures=deviations and self._measures(deviations),
            standing=person.standing and self._standing(person.standing),
            movers=_movers(person.movers),
        )

    def _condition(self, name: str) -> str:
        """A study's only condition may be assumed, so it is not named."""
        return name.replace("_", " ") if len(self.facts.signal.conditions) > 1 else ""

    def _score_name(self, row: Mapping[str, Any]) -> str:
        target = self.facts.target
        if target.is_regression:
            return f"predicted {target.spoken}"
        name = target.classes[1] if target.is_binary else row["predicted"]
        return f"output for {target.class_name(str(name))}"

    def _healthy(self, healthy: Healthy) -> str:
        if healthy.class_name is None:
            words = f"the {healthy.people} healthy controls who calibrated the model"
        else:
            words = f"the study's {healthy.people} controls ({self.facts.target.spoken} “{healthy.class_name}”)"
        if pd.notna(healthy.age_mean):
            words += f", aged {healthy.age_mean:.0f} ± {healthy.age_spread:.0f}"
        return words

    def _measures(self, deviations: Deviations) -> dict[str, Any]:
        """For each condition, the z-scores of power as a grid by region, and the other measures as rows."""
        rows = [self._measure(row) for row in deviations.table.to_dict("records")]
        tables: dict[str, dict[str, Any]] = {name: {"grid": {}, "others": []} for name in self.facts.signal.conditions}
        for row in rows:
            if row["kind"] == "power":
                tables[row["condition"]]["grid"].setdefault(capitalised(row["region"]), []).append(row)
            else:
                tables[row["condition"]]["others"].append(row)
        flagged = sorted((row for row in rows if row["flagged"]), key=lambda row: -abs(row["z"]))
        return {"tables": list(tables.values()), "summary": _flag_summary(flagged, int(deviations.table.z.count()))}

    def _measure(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        name = _TITLES.get(row["kind"]) or " ".join(filter(None, (row["region"], row["band"], row["kind"])))
        condition = self._condition(row["condition"])
        words = f"{name} ({condition})" if condition else name
        return {**row, "words": words, "title": capitalised(name), "unit": _UNITS[row["kind"]]}

    def _maps(self, deviations: Deviations) -> list[list[str]]:
        by_band = deviations.maps.swapaxes(1, 2)
        return [[_coloured(self._scalp.image(z)) for z in of_condition] for of_condition in by_band]

    def _standing(self, standing: Standing) -> dict[str, Any]:
        """Places are in percent of the axis."""
        low, high = 0.0, 1.0
        if not standing.groups[0].is_probability:
            drawn = np.concatenate([[standing.score], *(group.quantiles for group in standing.groups)])
            margin = 0.05 * np.ptp(drawn) or 1.0
            low, high = drawn.min() - margin, drawn.max() + margin

        def place(values: Any) -> Any:
            return np.round(100 * (np.asarray(values) - low) / (high - low), 1).tolist()

        axis = self._score_name({}) if self.facts.target.n_outputs <= 2 else "output for any class but the controls"
        return {
            "person": place(standing.score),
            "groups": [(self._group_name(group), group, place(group.quantiles)) for group in standing.groups],
            "ticks": [(place(value), _number(value)) for value in np.linspace(low, high, 5)],
            "axis": capitalised(axis),
        }

    def _group_name(self, group: Group) -> str:
        if group.class_name is None:
            return "This lab's controls"
        return f"Study: {self.facts.target.class_name(group.class_name)}" if group.class_name else "The study's people"

    @cached_property
    def _conclusion(self) -> StatedConclusion:
        return self.facts.stated()

    @cached_property
    def _model_scores(self) -> pd.DataFrame:
        table = side_by_side(self.facts.scores, self.facts.external, self.facts.target)
        return table[table.Model == self.model].drop(columns="Model")

    @cached_property
    def _validation(self) -> list[str]:
        return replace(self.facts, models={self.model: self.facts.models[self.model]}).validation()

    @cached_property
    def _scalp(self) -> ScalpMap:
        return ScalpMap(self.facts.signal.positions)

    @cached_property
    def _colour_scale(self) -> str:
        return _coloured(np.linspace(-_STRONGEST_Z, _STRONGEST_Z, 64)[None])


def _flag_summary(flagged: list[dict[str, Any]], measured: int) -> str:
    if not flagged:
        return f"None of {counted(measured, 'measure')} is flagged."
    phrases = []
    for direction, is_higher in (("Higher", True), ("Lower", False)):
        if names := [row["words"] for row in flagged if (row["z"] > 0) == is_higher]:
            phrases.append(f"{direction}: {listed(names)}.")
    verb = "is" if len(flagged) == 1 else "are"
    return " ".join([f"{len(flagged)} of {counted(measured, 'measure')} {verb} flagged.", *phrases])


def _number(value: float, digits: int = 2, sign: str = "") -> str:
    return "–" if pd.isna(value) else f"{value:{sign}z.{digits}f}".replace("-", "−")


def _spread(value: float) -> str:
    return "under 0.01" if value < 0.01 else _number(value)


def _percentile(value: float) -> str:
    """So few people cannot tell the outermost percentiles apart."""
    if pd.isna(value):
        return ""
    if value > 95:
        return "nearly all"
    return "hardly any" if value < 5 else f"about {value:.0f}%"


def _coloured(z: Floats) -> str:
    """A PNG image as a data URI. NaN is transparent."""
    from matplotlib import colormaps
    from PIL import Image

    content = io.BytesIO()
    Image.fromarray(colormaps[DIVERGING]((z / _STRONGEST_Z + 1) / 2, bytes=True)).save(content, "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def _spectra(spectra: Spectra) -> dict[str, Any]:
    (width, height), highest = _PLOT, float(np.ceil(spectra.frequencies[-1]))
    levels = np.array([spectra.person, *(spectra.healthy or ())])
    top, bottom = 10 * int(levels.max() // 10 + 1), 10 * int(levels.min() // 10)
    x = spectra.frequencies * width / highest

    def points(curve: Floats) -> list[str]:
        y = (top - curve) * height / (top - bottom)
        return [f"{across:.1f},{down:.1f}" for across, down in zip(x.tolist(), y.tolist(), strict=True)]

    panels = []
    for place, curve in enumerate(spectra.person):
        outline = []
        if spectra.healthy:
            low, high = spectra.healthy
            outline = points(low[place]) + points(high[place])[::-1]
        panels.append({"person": " ".join(points(curve)), "healthy": " ".join(outline)})
    hz_step, db_step = 5 * int(np.ceil(highest / 50)), 10 * int(np.ceil((top - bottom) / 60))
    return {
        "panels": panels,
        "x": {hz: round(hz * width / highest) for hz in range(0, int(highest) + 1, hz_step)},
        "y": {db: round((top - db) * height / (top - bottom)) for db in range(top, bottom - 1, -db_step)},
    }


def _movers(movers: Mapping[str, float]) -> list[dict[str, Any]]:
    """Bars from the middle of an axis, in percent of it. Changes too small to print stay small."""
    longest = max([0.05, *map(abs, movers.values())])
    bars = []
    for name, change in movers.items():
        length = round(50 * abs(change) / longest, 1)
        title = "All bands together" if name == "all" else capitalised(name)
        bars.append({"title": title, "change": change, "length": length, "start": 50 if change > 0 else 50 - length})
    return bars
