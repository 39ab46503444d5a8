"""Cross-task explanation concordance (CTEC): do explanations hold across folds, tasks and architectures?"""

from eegdx.analyses.concordance.analysis import Concordance

__all__ = ["Concordance"]
