"""Parse, dispatch, print. Nothing heavy is imported until a command runs, so that help is instant."""

import atexit
import gc
import sys
from collections.abc import Sequence
from pathlib import Path

from eegdx.cli.parser import parse_arguments
from eegdx.core.errors import UserError, is_disk_full


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        from eegdx.cli import commands
        from eegdx.core.progress import console, silence_libraries

        silence_libraries()
        # For classes in the working directory. It comes last, so that a script there hides no library.
        if ("config" in arguments or getattr(arguments, "allow", None)) and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        with console():
            getattr(commands, arguments.command)(arguments)
    except UserError as error:
        return _fail(str(error))
    except BrokenPipeError:
        return 141
    except OSError as error:
        if is_disk_full(error):
            return _fail("The disk is full. Free some space and run the same command again; finished work is kept.")
        if error.filename is None:
            if error.errno is None:
                raise
            return _fail(f"The system reports: {error.strerror}. Run the same command again; finished work is kept.")
        return _fail(f"{error.filename} cannot be used: {error.strerror}. Check the path and its permissions.")
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        return 130
    return 0


@atexit.register
def _leave_quickly() -> None:
    """Python would otherwise search all of torch's objects for cycles several times, which takes over a second."""
    gc.collect()
    gc.freeze()


def _fail(message: str) -> int:
    print(f"eegdx: error: {message}", file=sys.stderr)
    return 2
