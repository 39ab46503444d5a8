"""Parse, dispatch, print. Nothing heavy is imported until a command runs, so that help is instant."""

import atexit
import gc
import sys
from collections.abc import Sequence

from eegdx.cli.parser import parse_arguments
from eegdx.core.errors import UserError
from eegdx.core.io.disk import full_disk, full_disk_message, writing_to
from eegdx.core.memory import collect_old_objects_rarely


def main(argv: Sequence[str] | None = None) -> int:
    collect_old_objects_rarely()
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        from eegdx.cli import commands
        from eegdx.core.config.trust import search_working_directory
        from eegdx.core.progress import console, escape_unprintable, silence_libraries
        from eegdx.core.tasks import claim_process

        if argv is None:
            claim_process()
        silence_libraries()
        escape_unprintable()
        search_working_directory(getattr(arguments, "allow", ()))
        with writing_to(), console():
            getattr(commands, arguments.command)(arguments)
    except UserError as error:
        return _fail(str(error))
    except BrokenPipeError:
        return 141
    except OSError as error:
        if full := full_disk(error):
            return _fail(full_disk_message(full))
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
