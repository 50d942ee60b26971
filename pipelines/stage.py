"""DVC's entry point in coterie's own clone: `python pipelines/stage.py STAGE`.

It does what `coterie stage` does, but always with the source that lies beside it.
"""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    # `.venv/bin/dvc` without activation starts the system's Python, which lacks our packages.
    venv = Path(os.environ.get("DVC_ROOT", "."), ".venv").resolve()
    if not find_spec("coterie") and venv.is_dir() and venv != Path(sys.prefix).resolve():
        if sys.platform == "win32":  # there, execv would return to DVC before the stage ends
            sys.exit(subprocess.call([venv / "Scripts/python.exe", *sys.argv]))
        os.execv(venv / "bin/python", [venv / "bin/python", *sys.argv])

    # A queued experiment runs in a copy of the repository, and must use that copy's code.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))
    from coterie.cli import main

    sys.argv.insert(1, "stage")
    main()
