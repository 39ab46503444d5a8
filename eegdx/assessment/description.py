"""What the report needs of a cohort's table and signals. A study stores it, so that its folder alone gives the page."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from eegdx.core.small_cells import FEWEST_PEOPLE
from eegdx.data.dataset import Dataset
from eegdx.data.variables import role_of
from eegdx.features.regions import Regions
from eegdx.features.waves import EVOKED_REGIONS, waves_of
from eegdx.learning import Learner
from eegdx.results.cohort import MOST_OTHER_COLUMNS, Description, holds_answers, label_groups, names_a_date, words_in
from eegdx.screening import appearance

_IDENTIFIERS = {"id", "mrn", "ssn", "nhs", "phone", "telephone", "postcode", "postal", "zip", "zipcode"}


def description_of(data: Dataset, confounds: Collection[str], learners: Mapping[str, Learner]) -> Description:
    groups, places = label_groups(data.labels, data.target)
    people = pd.factorize(data.grouping.people(data.subjects))[0]
    members = pd.DataFrame({"person": people, "group": places, "label": data.labels.to_numpy()})
    spectra, band_power = _mean_powers(data, members, groups)
    predictors = [
        (model, len(names), kind, "; ".join(dict.fromkeys([names[0], names[-1]])))
        for model, learner in learners.items()
        if not learner.needs()  # An ensemble's are its members'.
        for kind, names in learner.predictors(data.signal).items()
        if names
    ]
    return Description(
        groups=groups,
        confounds=list(confounds),
        signs=list(data.signs),
        members=members,
        variables=_variables(data, confounds),
        spectra=spectra,
        band_power=band_power,
        predictors=pd.DataFrame(predictors, columns=["model", "number", "predictors", "for_example"]),
        waveforms=_mean_waves(data, members, groups) if data.signal.is_evoked else pd.DataFrame(),
    )


def _is_summarised(column: pd.Series) -> bool:
    """Text can hold names or notes. Dates and numbers such as a postcode identify, and their mean says nothing."""
    name = str(column.name)
    if not is_numeric_dtype(column):
        return holds_answers(column)
    words = words_in(name)
    return not (names_a_date(name) or _IDENTIFIERS & set(words) or words[-1:] in (["no"], ["nr"], ["number"]))


def _variables(data: Dataset, confounds: Collection[str]) -> pd.DataFrame:
    table = data.covariates.drop(columns=data.target.name, errors="ignore").reset_index(drop=True)
    main = [name for name in table if name in confounds or name in data.signs or role_of(str(name))]
    others = [name for name in table if name not in main and _is_summarised(table[name])]
    kept = table[[*main, *others[:MOST_OTHER_COLUMNS]]]
    return kept.mask(kept.isin([np.inf, -np.inf]))


def _mean_waves(data: Dataset, members: pd.DataFrame, groups: list[str]) -> pd.DataFrame:
    """By place, wave and group, in microvolts. A person counts once in a group."""
    signal, regions = data.signal, Regions(data.signal).regions
    places = {name: regions[name] for name in EVOKED_REGIONS if regions[name]}
    places = places or {name: [channel] for channel, name in enumerate(signal.ch_names[: len(EVOKED_REGIONS)])}
    curves = []
    for place, channels in places.items():
        for wave in waves_of(signal):
            responses = [wave.of(data.recordings[subject])[channels].mean(axis=0) for subject in data.subjects]
            by_person = pd.DataFrame(np.array(responses)).groupby([members.group, members.person]).mean()
            for number, group in enumerate(groups):
                rows = by_person[by_person.index.get_level_values("group") == number]
                if len(rows) < FEWEST_PEOPLE:
                    continue
                keys = {"place": place, "wave": wave.spoken, "group": group, "subjects": len(rows)}
                curves.append(pd.DataFrame(keys | {"ms": 1000 * signal.times, "mean": rows.mean(), "se": rows.sem()}))
    return pd.concat(curves or [pd.DataFrame()]).round(2)


def _mean_powers(data: Dataset, members: pd.DataFrame, groups: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By condition and group, in decibels. A person counts once in a group, however many recordings they have."""
    signal, values = data.signal, appearance.by_condition(data)
    bands = [f"{name} ({low:g}–{high:g} Hz)" for name, (low, high) in appearance.bands(signal).items()]
    spectra, maps = [], []
    for place, condition in enumerate(signal.conditions):
        by_person = pd.DataFrame(values[:, place]).groupby([members.group, members.person]).mean()
        for number, group in enumerate(groups):
            rows = by_person[by_person.index.get_level_values("group") == number].to_numpy()
            if len(rows) < FEWEST_PEOPLE:
                continue
            spectrum, power = appearance.powers(rows, signal)
            keys = {"condition": condition, "group": group, "subjects": len(rows)}
            curve = {"mean": spectrum.mean(axis=0), "sd": spectrum.std(axis=0, ddof=1)}
            spectra.append(pd.DataFrame(keys | {"frequency": appearance.frequencies(signal)} | curve))
            maps += [
                pd.DataFrame(keys | {"band": band, "channel": signal.ch_names, "mean": means})
                for band, means in zip(bands, power.mean(axis=0).T, strict=True)
            ]
    return pd.concat(spectra or [pd.DataFrame()]).round(2), pd.concat(maps or [pd.DataFrame()]).round(2)
