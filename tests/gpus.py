"""Stand-ins for GPUs: torch reports their properties, and a trial computation on one is only noted."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from eegdx.training import devices


@pytest.fixture
def gpus(monkeypatch):
    """Call it to install them. It returns the list of the GPUs, by number, on which a context has been opened."""

    def install(count=1, capability=9, gigabytes=24, error=None, amd=None):
        opened = []

        def trial(_, device):
            if device.type != "cuda":
                return Mock()
            if (device.index or 0) >= count:
                raise RuntimeError("CUDA error: invalid device ordinal")
            opened.append(device.index)
            return Mock(side_effect=error)()

        properties = SimpleNamespace(total_memory=gigabytes * 2**30, gcnArchName=amd)
        answers = {"is_available": True, "device_count": count, "get_device_capability": (capability, 0)}
        for name, value in (answers | {"get_device_name": "Card", "get_device_properties": properties}).items():
            monkeypatch.setattr(torch.cuda, name, Mock(return_value=value))
        monkeypatch.setattr(torch.version, "hip", amd and "7.0")
        monkeypatch.setattr(torch, "ones", trial)
        forget()
        return opened

    def forget():
        devices.fault_of.cache_clear()
        devices._works_by_default.cache_clear()

    yield install
    forget()
