"""Which columns an analysis treats as confounds."""

from collections.abc import Sequence

from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset


def chosen_confounds(names: Sequence[str], default: Sequence[str], data: Dataset) -> list[str]:
    for name in names:
        if name == data.target.name:
            raise UserError(f"An analysis's confounds lists {name}, which is the target. Take it out.")
        if name not in data.covariates:
            raise UserError(
                f"An analysis names the confound {name}, which the cohort lacks. "
                f"Its columns are: {', '.join(data.covariates) or 'none'}."
            )
    return list(dict.fromkeys(names or default))
