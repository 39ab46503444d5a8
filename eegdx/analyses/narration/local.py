"""A language model that runs in this process, through transformers."""

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from eegdx.analyses.narration.narrator import Narrator
from eegdx.analyses.narration.prompts import Request
from eegdx.core.errors import UserError, require


@dataclass(frozen=True, kw_only=True)
class LocalLanguageModel(Narrator):
    """A `narrator` for `Explanations` that runs on this machine. It needs the extra `[llm]`."""

    model: str = "deepseek-ai/DeepSeek-R1-Distill-Qwen-7B"
    """A name on the Hugging Face hub, or a folder. It needs a chat template, and weights as safetensors."""
    quantise: Literal["4bit", "8bit"] | None = None
    """Loads the weights with fewer bits, which needs bitsandbytes and accelerate. Null does not quantise them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("temperature", "max_tokens"):
            require(f"A local language model's {name}", None, getattr(self, name) is not None, "a number")

    @property
    def origin(self) -> str:
        return self.model

    def check(self) -> None:
        needed = ["transformers", *(["bitsandbytes", "accelerate"] if self.quantise else [])]
        if missing := [package for package in needed if importlib.util.find_spec(package) is None]:
            raise UserError(
                f"The language model {self.model} needs {' and '.join(missing)}. "
                f"Run `pip install {' '.join(missing)}`, "
                "or set the analysis's narrator to null for template texts."
            )
        from eegdx.analyses.narration.decoding import load_tokenizer

        load_tokenizer(self.model)

    def write(self, request: Request, trainer: Mapping[str, Any] | None = None) -> str:
        from eegdx.analyses.narration.decoding import Decoder, with_decoder

        def text(decoder: Decoder) -> str:
            assert self.temperature is not None and self.max_tokens is not None
            if request.claims:
                return decoder.constrained(request, self.temperature, self.seed)
            return decoder.free(request, self.temperature, self.seed, self.max_tokens)

        return with_decoder(self.model, self.quantise, trainer or {}, text)

    def consented(self) -> Self | None:
        """A model that the user has already downloaded from the hub needs no consent, and is read from that copy."""
        from huggingface_hub import try_to_load_from_cache

        if super().consented():
            return self
        try:
            config = try_to_load_from_cache(self.model, "config.json")
        except ValueError:  # A path, not a name on the hub.
            return None
        folder = Path(config).parent if isinstance(config, str) else None
        return replace(self, model=str(folder)) if folder and any(folder.glob("*.safetensors")) else None
