"""From a subject's evidence to a text that cannot misstate it."""

from eegdx.analyses.narration.local import LocalLanguageModel
from eegdx.analyses.narration.narrator import Narrator
from eegdx.analyses.narration.server import ServedLanguageModel

__all__ = ["LocalLanguageModel", "Narrator", "ServedLanguageModel"]
