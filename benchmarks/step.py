"""A training step of eegdx's networks and of Braindecode's, at 26 × 1000, batch 64, in float32.

Run as `python -m benchmarks.step`. The two sides take turns, and each one's median counts.
"""

import statistics
import time
import warnings

import torch
from torch import nn

SHAPE = {"n_chans": 26, "n_times": 1000, "n_outputs": 2}
TURNS = {"EEGNet": 15, "EEGConformer": 5}


def step_seconds(network: nn.Module, optimizer: torch.optim.Optimizer) -> float:
    signals, labels = torch.randn(64, SHAPE["n_chans"], SHAPE["n_times"]), torch.arange(64) % 2
    start = time.perf_counter()
    optimizer.zero_grad()
    nn.functional.cross_entropy(network(signals), labels).backward()
    optimizer.step()
    return time.perf_counter() - start


def main() -> None:
    import braindecode.models

    import eegdx.models

    for name, turns in TURNS.items():
        stock, fast = (getattr(package, name)(**SHAPE) for package in (braindecode.models, eegdx.models))
        fast.load_state_dict(stock.state_dict())
        signals = torch.randn(8, SHAPE["n_chans"], SHAPE["n_times"])
        with torch.no_grad():
            difference = (stock.eval()(signals) - fast.eval()(signals)).abs().max()
        sides = [(network.train(), torch.optim.AdamW(network.parameters())) for network in (stock, fast)]
        seconds = [[step_seconds(*side) for side in sides] for _ in range(turns + 1)][1:]
        theirs, ours = map(statistics.median, zip(*seconds, strict=True))
        print(
            f"{name}, {torch.get_num_threads()} threads: Braindecode {1000 * theirs:.0f} ms, "
            f"eegdx {1000 * ours:.0f} ms: {theirs / ours:.1f}× faster; outputs differ by at most {difference:.0e}"
        )


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
