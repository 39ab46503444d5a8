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
    # Each kind of event in a file has a row here, and they share one in the sheet.
    opened = recordings[recordings.review_code.fillna("") != ""]
    same = ["subject", "path", "review_code"]
    noun = "file" if opened.duplicated(same).any() else "recording"
    marks = opened.drop_duplicates(same).review.fillna("").astype(str)
    n_excluded = len(opened[opened.reason == REASON].drop_duplicates(same))
    n_channels, n_stretches = (int(marks.str.contains(start).sum()) for start in (CHANNELS, SECONDS))
    return [
        f"A review by eye was applied, from a sheet that listed {(marks != '').sum()} of the {len(marks)} {noun}s "
        f"under codes in place of their ids. It excluded {counted(n_excluded, noun)}, and marked bad "
        f"channels in {n_channels} and bad stretches in {n_stretches}."
    ]
