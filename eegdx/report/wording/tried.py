"""What it means for one success that several configurations were tried on the cohort."""

from eegdx.core.findings import Verdict
from eegdx.evaluation.codes import ALPHA


def tried_line(count: int) -> str:
    return (
        f"At least {count} configurations were tried on this cohort, in this study and those stored beside it. "
        "The grade does not allow for that."
    )


def tried_verdict(count: int) -> Verdict:
    return Verdict(
        f"{tried_line(count)} With no real effect, each can still pass by luck about one time in {1 / ALPHA:.0f}. A "
        "single success is therefore weak evidence, unless it was planned as the main test, has a p-value under "
        f"{ALPHA / count:.2g}, or holds in another cohort. Report all of them."
    )
