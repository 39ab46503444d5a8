"""A temporary folder that is removed also when the process is told to end."""

import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """SIGTERM and SIGHUP unwind the block, which stops its workers, and end the process once the folder is gone.

    A signal that the program ignores or handles itself is left to it. Python handles none outside the main thread.
    """
    received: list[int] = []
    is_in_use = False

    def unwind(number: int, _: FrameType | None) -> None:
        received.append(number)
        if is_in_use and len(received) == 1:  # A second signal must not interrupt the clearing up.
            raise SystemExit(128 + number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    caught = [number for number in _ENDINGS if in_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, unwind)
    try:
        with tempfile.TemporaryDirectory(prefix="eegdx-") as folder:
            try:
                is_in_use = True
                if received:
                    raise SystemExit(128 + received[0])
                yield Path(folder)
            finally:
                is_in_use = False
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
