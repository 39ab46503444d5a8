"""Sampling from a local language model, freely or inside the grammar."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import transformers
from huggingface_hub.constants import HF_HUB_CACHE

from eegdx.analyses.narration.grammar import assemble
from eegdx.analyses.narration.narrator import without_reasoning
from eegdx.analyses.narration.prompts import Request
from eegdx.core.errors import UserError, is_out_of_memory
from eegdx.core.io.disk import writing_to
from eegdx.core.progress import log
from eegdx.training.devices import CPU, device_name, inference_device

_TOO_LARGE: set[tuple[str, str | None, torch.device]] = set()


@dataclass(frozen=True)
class Decoder:
    tokenizer: Any
    model: Any

    def free(self, request: Request, temperature: float, seed: int, max_tokens: int) -> str:
        prompt = self._chat(request)
        tokens = torch.tensor([self._encode(prompt)], device=self.model.device)
        sampling = {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            output = self.model.generate(
                tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=max_tokens, **sampling
            )
        reply = self.tokenizer.decode(output[0, tokens.shape[1] :], skip_special_tokens=True)
        return without_reasoning(f"<think>{reply}" if _opens_reasoning(prompt) else reply)

    def constrained(self, request: Request, temperature: float, seed: int) -> str:
        """Let the model choose among each sentence's wordings. It runs only at the tokens where those differ."""
        prompt = self._chat(request)
        if _opens_reasoning(prompt):
            prompt += "\n</think>\n\n"
        text = _Continuation(self.model, self._encode(prompt))
        generator = torch.Generator().manual_seed(seed)
        sentences: list[tuple[str, str]] = []
        for claim in request.claims:
            if not sentences or sentences[-1][0] != claim.part:
                text.unread += self._encode(f"\n{claim.part}:" if sentences else f"{claim.part}:")
            options = {wording: self._encode(f" {wording}") for wording in claim.wordings()}
            position = 0
            while len(options) > 1:
                allowed = sorted({tokens[position] for tokens in options.values()})
                token = text.choose(allowed, temperature, generator)
                options = {wording: tokens for wording, tokens in options.items() if tokens[position] == token}
                position += 1
            [(wording, tokens)] = options.items()
            text.unread += tokens[position:]
            sentences.append((claim.part, wording))
        return assemble(sentences)

    def _chat(self, request: Request) -> str:
        messages = [{"role": "user", "content": request.prompt}]
        return str(self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))

    def _encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))


class _Continuation:
    """A growing text. `memory` is the model's key-value cache, which lacks only the `unread` tokens."""

    def __init__(self, model: Any, prompt: list[int]) -> None:
        self.model = model
        self.unread = prompt
        self.memory = None

    @torch.inference_mode()
    def choose(self, allowed: Sequence[int], temperature: float, generator: torch.Generator) -> int:
        choice = 0
        if len(allowed) > 1:
            tokens = torch.tensor([self.unread], device=self.model.device)
            output = self.model(tokens, cache=self.memory, use_cache=True, logits_to_keep=1)
            self.memory, self.unread = output.cache, []
            logits = output.logits[0, -1, allowed].float().cpu()
            if temperature:
                choice = int(torch.multinomial((logits / temperature).softmax(0), 1, generator=generator))
            else:
                choice = int(logits.argmax())
        self.unread.append(allowed[choice])
        return allowed[choice]


@writing_to(HF_HUB_CACHE)
def load_tokenizer(name: str) -> Any:
    transformers.logging.set_verbosity_error()
    try:
        transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise _unavailable(name, error) from error
    if not tokenizer.chat_template:
        raise UserError(f"The language model {name} has no chat template. Name an instruction-tuned model.")
    return tokenizer


def with_decoder(name: str, quantise: str | None, trainer: Mapping[str, Any], use: Callable[[Decoder], str]) -> str:
    """Call `use` with the model on the trainer's device. Once that runs out of memory, the CPU takes over."""
    wanted = name, quantise, inference_device(trainer)
    if wanted[2] != CPU and wanted not in _TOO_LARGE:
        try:
            return use(load(*wanted))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        log.warning("The language model %s does not fit on %s, so it runs on the CPU.", name, device_name(wanted[2]))
        _TOO_LARGE.add(wanted)
        load.cache_clear()
        torch.cuda.empty_cache()
    return use(load(name, quantise, CPU))


@lru_cache(maxsize=1)
@writing_to(HF_HUB_CACHE)
def load(name: str, quantise: str | None, device: torch.device) -> Decoder:
    log.info("Loading the language model on %s.", device_name(device))
    tokenizer = load_tokenizer(name)
    options: dict[str, Any] = {}
    if quantise:
        config = transformers.BitsAndBytesConfig(load_in_4bit=quantise == "4bit", load_in_8bit=quantise == "8bit")
        options = {"quantization_config": config, "device_map": {"": device}}
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype="auto", trust_remote_code=False, use_safetensors=True, **options
        )
    except (OSError, ValueError) as error:
        raise _unavailable(name, error) from error
    return Decoder(tokenizer, (model if quantise else model.to(device)).eval().requires_grad_(False))


def _opens_reasoning(prompt: str) -> bool:
    return prompt.rstrip().endswith("<think>")


def _unavailable(name: str, error: Exception) -> UserError:
    return UserError(
        f"The language model {name} cannot be loaded ({str(error).splitlines()[0]}). Name a model on the Hugging Face "
        "hub or a folder that holds one, or set the analysis's narrator to null for template texts."
    )
