"""Rank several models over several tasks, as GSTS screens model families."""

import pandas as pd


def ranking(scores: pd.DataFrame) -> pd.DataFrame:
    """`mean, sd, median, mean_rank, first, top_two` for each model, from a row per task and a column per model.

    Equal values share the mean of their ranks. `first` and `top_two` count the best and two best distinct values.
    """
    ranks = scores.rank(axis=1, ascending=False, na_option="bottom")
    places = scores.rank(axis=1, ascending=False, method="dense")
    summary = {"mean": scores.mean(), "sd": scores.std(), "median": scores.median(), "mean_rank": ranks.mean()}
    counts = {"first": (places == 1).sum(), "top_two": (places <= 2).sum()}
    return pd.DataFrame(summary | counts).sort_values("mean_rank", kind="stable")


def kept_by_rule(summary: pd.DataFrame, max_mean_rank: float) -> list[str]:
    """The models of a `ranking` that rank well enough and are in the top two at least once; else the best one."""
    passing = summary.index[(summary["mean_rank"] <= max_mean_rank) & (summary["top_two"] >= 1)]
    return list(passing) or [summary.index[0]]
