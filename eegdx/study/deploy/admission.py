"""Whether a model knows the set-up of new recordings, and whether their signal is like those it knows."""

import pandas as pd

from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.screening.appearance import appearance
from eegdx.screening.setups import Setups, unknown_traits
from eegdx.study.deploy.bundle import ModelBundle

OTHER_SETUP = "other_setup"


def screened(bundle: ModelBundle, data: Dataset, setups: Setups) -> pd.DataFrame:
    """Each subject's `status` and `reason`."""
    statuses = bundle.statuses(appearance(data)) if len(data) else []
    checks = pd.DataFrame(statuses, data.labels.index, ["status", "reason"])
    for subject in data.subjects:
        if traits := unknown_traits(setups[subject], bundle.origin.setups):
            checks.loc[subject] = [OTHER_SETUP, _other_setup(traits)]
    return checks


def _other_setup(traits: list[str]) -> str:
    return (
        f"It was recorded with another set-up than any that the model knows: it differs in its {listed(traits)}. "
        "Adapt the model with `eegdx calibrate` on ten or more healthy people who were recorded in the same way."
    )
