"""Working folders: making one, and its conda environments."""

import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

from showtell.errors import ShowtellError
from showtell.io.files import project_folder, write_bytes

log = logging.getLogger(__name__)


def init(folder: Path) -> None:
    project = project_folder()
    for pattern in (
        "config/config.yaml",
        "profiles/*/*",
        "envs/*.yaml",
        "docs/settings.md",
        "examples/*.py",
    ):
        for source in sorted(project.glob(pattern)):
            target = folder / source.relative_to(project)
            if os.path.lexists(target):
                log.info("kept %s", target)
            else:
                write_bytes(target, source.read_bytes())
    print(f"Describe your data in {folder / 'config/config.yaml'}. Then, in that folder:")
    print("  showtell run --cores all reports/NAME_m2-small.html")


def env(name: str) -> None:
    tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not tool:
        raise ShowtellError("found no micromamba, mamba or conda. Install one, and run this again.")
    file, prefix = Path("envs", f"{name}.yaml"), Path(".conda", name).absolute()
    file = file if file.exists() else project_folder() / file
    command = [tool, "env", "create", "--yes", "--prefix", str(prefix), "--file", str(file)]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise ShowtellError(f"{Path(tool).name} could not create {prefix} from {file}; see above.")
    print(prefix)
