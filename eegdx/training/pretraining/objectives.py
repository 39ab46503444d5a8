"""The settings of self-supervised training. They import without torch."""

from dataclasses import dataclass

from eegdx.core.errors import UserError, require


@dataclass(frozen=True, kw_only=True)
class Objectives:
    """What a network learns without labels. Its loss is the weighted sum of the two objectives.

    Args:
        contrastive: The weight of telling which epochs of a batch come from the same person. 0 switches it off.
        masked: The weight of giving an epoch's spectrum at every channel while a stretch of it is hidden. 0 switches it
            off, and hides nothing.
        temperature: Divides the cosine similarities of the contrastive objective.
        width: The number of outputs in which epochs are compared.
        hidden_share: The share of each epoch that the masked objective hides.
    """

    contrastive: float = 1.0
    masked: float = 1.0
    temperature: float = 0.2
    width: int = 32
    hidden_share: float = 0.25

    def __post_init__(self) -> None:
        for name in ("contrastive", "masked"):
            require(f"objectives.{name}", getattr(self, name), getattr(self, name) >= 0, "0 or more")
        if not (self.contrastive or self.masked):
            raise UserError("objectives.contrastive and objectives.masked are both 0. Set one of them above 0.")
        require("objectives.temperature", self.temperature, self.temperature > 0, "a number above 0")
        require("objectives.width", self.width, self.width >= 2, "2 or more")
        require("objectives.hidden_share", self.hidden_share, 0 < self.hidden_share < 1, "a share between 0 and 1")

    def in_words(self) -> str:
        parts = []
        if self.contrastive:
            parts.append(
                f"a contrastive objective that matched epochs of the same person (weight {self.contrastive:g}, "
                f"temperature {self.temperature:g})"
            )
        if self.masked:
            parts.append(
                f"a masked objective that reconstructed the spectrum of an epoch of which {self.hidden_share:.0%} was "
                f"hidden (weight {self.masked:g})"
            )
        return " and ".join(parts)
