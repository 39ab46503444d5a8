"""What `recordings.csv` says of a review, and what the methods make of that."""

import pandas as pd

from eegdx.core.words import counted

REASON = "It was excluded in the review by eye."
EXCLUDED, CHANNELS, SECONDS, NOTHING = "To exclude.", "Bad channels:", "Bad seconds:", "Nothing is marked."
"""How the sentences in the column `review` begin. Only a study that applies a review has that column."""


def review_sentences(recordings: pd.DataFrame) -> list[str]:
    """An exclusion counts only if the recording would otherwise have been usable."""
    if "review" not in recordings:
        return []
    marks = recordings.review.fillna("").astype(str)
    n_excluded = int((recordings.reason == REASON).sum())
    n_opened = int((recordings.review_code.fillna("") != "").sum())
    n_channels, n_stretches = (int(marks.str.contains(start).sum()) for start in (CHANNELS, SECONDS))
    return [
        f"A review by eye was applied, from a sheet that listed {(marks != '').sum()} of the {n_opened} recordings "
        f"under codes in place of their ids. It excluded {counted(n_excluded, 'recording')}, and marked bad "
        f"channels in {n_channels} and bad stretches in {n_stretches}."
    ]
