"""A trained module as an ONNX model, which ONNX Runtime has been seen to compute as torch does."""

import json
import logging
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eegdx.core.errors import UserError
from eegdx.training.devices import contained
from eegdx.training.fusion import FusionModule
from eegdx.training.modules import SubjectModule

TOLERANCE = 1e-4
"""For an output above 1 in size, it is relative."""
OPSET = 18
_TRACED_BATCH, _CHECKED_BATCHES = 2, (1, 5)
_MICROVOLTS = 10.0


def as_onnx(module: SubjectModule, notes: Mapping[str, Any]) -> bytes:
    """The content of an `.onnx` file. `module` is on the CPU in eval mode, and `notes` join the file's metadata."""
    import onnx

    examples = _examples(module, _TRACED_BATCH)
    batch = torch.export.Dim("batch")
    try:
        with _quiet():
            program = torch.onnx.export(
                module,
                tuple(examples.values()),
                input_names=list(examples),
                output_names=["outputs"],
                dynamic_shapes=[{0: batch} for _ in examples],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"Torch's exporter cannot translate it: {_first_line(error.__cause__ or error)}") from error
    assert program is not None
    model = program.model_proto
    _remove_traces(model)
    described = _description(module) | dict(notes)
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in described.items()})
    content: bytes = model.SerializeToString()
    _check(content, module)
    return content


def _examples(module: SubjectModule, count: int) -> dict[str, Tensor]:
    """Noise for each argument of the module, so that no subject's signal can end up in the file."""
    assert module.signal
    generator = torch.Generator().manual_seed(count)
    noise = torch.randn(count, module.signal.n_chans, module.signal.n_times, generator=generator)
    examples = {"microvolts": _MICROVOLTS * noise}
    if isinstance(module, FusionModule) and len(module.learned.names):
        biomarkers = torch.tensor(module.learned.medians, dtype=torch.float32).repeat(count, 1)
        biomarkers += torch.randn(biomarkers.shape, generator=generator) * biomarkers.abs() / 10
        biomarkers[0, 0] = torch.nan
        examples["biomarkers"] = biomarkers
    return examples


def _description(module: SubjectModule) -> dict[str, Any]:
    signal, target = module.signal, module.target
    assert signal and target
    described: dict[str, Any] = {
        "channels": signal.ch_names,
        "sfreq": signal.sfreq,
        "band": signal.band,
        "reference": signal.reference,
        "target": target.name,
        "classes": target.classes,
    }
    if isinstance(module, FusionModule):
        described["biomarkers"] = module.learned.names.tolist()
    return described


def _remove_traces(message: Any) -> None:
    """The exporter notes on every node the lines of source that it came from, with their paths."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _remove_traces(part)


def _check(content: bytes, module: SubjectModule) -> None:
    """Tracing can silently fix the batch size, or follow only one branch of a network's code."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    for count in _CHECKED_BATCHES:
        examples = _examples(module, count)
        with torch.no_grad():
            expected = module(*examples.values()).numpy()
        try:
            session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
            [outputs] = session.run(None, {name: values.numpy() for name, values in examples.items()})
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise UserError(f"ONNX Runtime cannot run it on a batch of {count}: {_first_line(error)}") from error
        if outputs.shape != expected.shape:
            raise UserError(f"ONNX Runtime gives it the shape {outputs.shape}, where torch gives {expected.shape}.")
        difference = np.max(np.abs(outputs - expected) / np.maximum(np.abs(expected), 1))
        if not difference <= TOLERANCE:
            raise UserError(f"ONNX Runtime differs from torch by {difference:.2g}, and the limit is {TOLERANCE:g}.")


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter prints whole graphs as it tries one way of tracing after another."""
    before, unread = logging.root.manager.disable, StringIO()
    logging.disable(logging.ERROR)
    try:
        with contained(), warnings.catch_warnings(action="ignore"), redirect_stdout(unread), redirect_stderr(unread):
            yield
    finally:
        logging.disable(before)


def _first_line(error: BaseException) -> str:
    line = str(error).strip().partition("\n")[0]
    return re.sub(r"\x1b\[\d+m", "", line).rstrip(".") + "."
