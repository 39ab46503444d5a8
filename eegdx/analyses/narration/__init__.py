"""Turn a subject's evidence into a text, and check that text against the evidence."""

from eegdx.analyses.narration.local import LocalLanguageModel
from eegdx.analyses.narration.narrator import Narrator
from eegdx.analyses.narration.server import ServedLanguageModel

__all__ = ["LocalLanguageModel", "Narrator", "ServedLanguageModel"]
