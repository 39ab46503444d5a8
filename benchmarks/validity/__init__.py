"""Simulated cohorts with a known truth, which measure the rates that eegdx states. The tests run small versions."""

import pandas as pd


def rate(case, cohorts, **settings):
    """The mean of each finding over the seeds from 0."""
    return pd.DataFrame([case(seed, **settings) for seed in range(max(1, round(cohorts)))]).mean()
