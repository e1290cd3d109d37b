"""Working folders: making one, and its conda environments."""

import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

from showtell.config.shared_file import TEMPLATE
from showtell.errors import ShowtellError
from showtell.io.files import project_folder, write_bytes

log = logging.getLogger(__name__)
_COPIED = ("config/config.yaml", "profiles/*/*", "envs/*.yaml", "docs/settings.md", "examples/*.py")


def init(folder: Path) -> None:
    project = project_folder()
    sources = {folder / "Snakefile": project / TEMPLATE}
    for pattern in _COPIED:
        for source in sorted(project.glob(pattern)):
            sources[folder / source.relative_to(project)] = source
    for target, source in sources.items():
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
    prefix = Path(".conda", name).absolute()
    file = Path("envs", f"{name}.yaml")
    if not file.exists():
        file = project_folder() / file
    command = [tool, "env", "create", "--yes", "--prefix", str(prefix), "--file", str(file)]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise ShowtellError(f"{Path(tool).name} could not create {prefix} from {file}; see above.")
    print(prefix)
