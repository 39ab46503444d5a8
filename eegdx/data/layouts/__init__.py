"""From a table or a folder to a cohort. Each layout only lists files and rows; the rules after that are shared."""

from eegdx.data.layouts.labelled import read_cohort
from eegdx.data.layouts.unlabelled import read_unlabelled

__all__ = ["read_cohort", "read_unlabelled"]
