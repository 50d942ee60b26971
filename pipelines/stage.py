"""DVC's entry point: `python pipelines/stage.py STAGE`."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    # `.venv/bin/dvc` without activation starts the system's Python, which lacks our packages.
    own = Path(os.environ.get("DVC_ROOT", "."), ".venv").resolve()
    if not find_spec("coterie") and own.is_dir() and own != Path(sys.prefix).resolve():
        os.execv(own / "bin/python", [own / "bin/python", *sys.argv])

    # A queued experiment runs in a copy of the repository, and must use that copy's code.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))
    from coterie.cli import main

    sys.argv.insert(1, "stage")
    main()
