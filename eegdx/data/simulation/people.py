"""Who is in a simulated cohort."""

import datetime
from dataclasses import dataclass

import numpy as np

from eegdx.data.simulation.settings import Simulation


@dataclass(frozen=True)
class Person:
    """`severity` is near 0 in controls and near 1 in patients. It drives both the effect and the symptom rating."""

    number: int
    group: int
    age: float
    sex: str
    site: str
    severity: float
    score: float
    recorded: datetime.datetime


def draw_people(simulation: Simulation) -> list[Person]:
    rng = np.random.default_rng([simulation.seed, 0])
    n, n_classes = simulation.subjects, len(simulation.classes)
    shares = np.array(simulation.shares or (1.0,) * n_classes)
    ends = np.round(np.cumsum(shares) / shares.sum() * (n - n_classes)).astype(int)
    groups = rng.permutation(np.repeat(np.arange(n_classes), 1 + np.diff(ends, prepend=0)))
    leaning = groups / (n_classes - 1) - 0.5
    ages = simulation.age_mean + simulation.age_sd * (simulation.age_confound * leaning + rng.normal(size=n))
    at_b = rng.random(n) < 0.5 + simulation.site_confound * leaning
    severities = (groups > 0) + rng.normal(0, 0.2, n)
    scores = 12 + 15 * severities + rng.normal(0, 1.5, n)
    sexes, hours = rng.choice(["F", "M"], n), rng.integers(0, 2 * 365, n) * 24 + rng.integers(8, 18, n)
    return [
        Person(
            number=i + 1,
            group=int(groups[i]),
            age=round(float(np.clip(ages[i], 5, 90)), 1),
            sex=str(sexes[i]),
            site="B" if at_b[i] else "A",
            severity=float(severities[i]),
            score=round(max(float(scores[i]), 0.0), 1),
            recorded=datetime.datetime(2020, 1, 1) + datetime.timedelta(hours=int(hours[i])),
        )
        for i in range(n)
    ]
