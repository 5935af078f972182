"""What the benchmarks share."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

SHARED = Path(os.environ.get("DEJANAV_SHARED", Path(__file__).resolve().parents[2] / "shared"))


@contextmanager
def scratch():
    """The folder named on the command line, which is kept; or else a temporary one."""
    if sys.argv[1:]:
        Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
        yield Path(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
