"""A training step of eegdx's networks and of Braindecode's, at 26 × 1000, batch 64, in float32.

Run as `python -m benchmarks.step`. The sides take turns, and each one's median counts.
"""

import statistics
import time
import warnings

import torch
from torch import nn

from eegdx.models import paths
from eegdx.training.devices import CPU, FULL, autocast, keep_freed_memory

SHAPE = {"n_chans": 26, "n_times": 1000, "n_outputs": 2}
TURNS = {"EEGNet": 15, "EEGConformer": 5}


class Side:
    """A network with its optimiser, on one of eegdx's paths. Braindecode's networks take no notice of the path."""

    def __init__(self, network: nn.Module, path: paths.PathName, device: torch.device, precision: str) -> None:
        self.network, self.path, self.device, self.precision = network.to(device), path, device, precision
        self.optimizer = torch.optim.AdamW(network.parameters())

    def outputs(self, signals: torch.Tensor) -> torch.Tensor:
        with torch.no_grad(), paths.using(self.path):
            return self.network.eval()(signals.to(self.device)).cpu()

    def step_seconds(self, signals: torch.Tensor) -> float:
        signals, labels = signals.to(self.device), torch.arange(len(signals), device=self.device) % 2
        self.network.train()
        self._wait()
        start = time.perf_counter()
        self.optimizer.zero_grad()
        with paths.using(self.path), autocast(self.device, self.precision):
            loss = nn.functional.cross_entropy(self.network(signals), labels)
        loss.backward()
        self.optimizer.step()
        self._wait()
        return time.perf_counter() - start

    def _wait(self) -> None:
        torch.get_device_module(self.device).synchronize()


def compare(name: str, timed_paths: list[paths.PathName], device: torch.device, precision: str, turns: int) -> None:
    import braindecode.models

    import eegdx.models

    stock = Side(getattr(braindecode.models, name)(**SHAPE), "plain", device, precision)
    ours = [Side(getattr(eegdx.models, name)(**SHAPE), path, device, precision) for path in timed_paths]
    signals, differences = torch.randn(64, SHAPE["n_chans"], SHAPE["n_times"]), []
    for side in ours:
        side.network.load_state_dict(stock.network.state_dict())
        differences.append((stock.outputs(signals[:8]) - side.outputs(signals[:8])).abs().max())
    seconds = [[side.step_seconds(signals) for side in (stock, *ours)] for _ in range(turns + 1)][1:]
    theirs, *medians = map(statistics.median, zip(*seconds, strict=True))
    print(f"{name} on {device}, {precision}, {torch.get_num_threads()} threads: Braindecode {1000 * theirs:.1f} ms")
    for path, median, difference in zip(timed_paths, medians, differences, strict=True):
        print(
            f"  eegdx's {path} path {1000 * median:.1f} ms: {theirs / median:.1f}× as fast; "
            f"outputs differ by at most {difference:.0e}"
        )


if __name__ == "__main__":
    keep_freed_memory()
    with warnings.catch_warnings(action="ignore"):
        for network_name, n_turns in TURNS.items():
            compare(network_name, ["fast"], CPU, FULL, n_turns)
