"""`python -m showtell`, or `python -P __main__.py` in any interpreter that has the libraries.

Jobs in conda environments use the second form. Putting this package's parent on PYTHONPATH
instead would also hand them this environment's torch.
"""

import importlib.util
import sys
from pathlib import Path

if "showtell" not in sys.modules:
    source = Path(__file__).with_name("__init__.py")
    spec = importlib.util.spec_from_file_location("showtell", source)
    assert spec and spec.loader
    sys.modules["showtell"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["showtell"])
if __name__ == "__main__":  # the processes that training starts run this file too
    importlib.import_module("showtell.cli").main()
