"""Runs showtell's command line in any interpreter that has its libraries: `python -P launch.py …`.

Jobs in conda environments use this very code. Putting its parent on PYTHONPATH instead would also
hand them this environment's torch.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location(
        "showtell", Path(__file__).with_name("__init__.py")
    )
    assert spec and spec.loader
    sys.modules["showtell"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["showtell"])
    importlib.import_module("showtell.cli").main()
