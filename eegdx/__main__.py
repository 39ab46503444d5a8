import sys
from pathlib import Path

if __name__ == "__main__":
    # `python -m` puts the working directory first, which the `eegdx` command does not. A checkout needs it there.
    if not sys.flags.safe_path and Path(sys.path[0]) != Path(__file__).parents[1]:
        del sys.path[0]
    from eegdx.cli import main

    sys.exit(main())
