"""DVC's entry point: `python pipelines/stage.py STAGE`."""

import sys
from pathlib import Path

# A queued experiment runs in a copy of the repository, and must not import the workspace's code.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))

from coterie.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "stage")
    main()
