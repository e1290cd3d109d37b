"""`showtell serve`: a page and an HTTP interface for one model."""

import logging
import os
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from showtell.commands.trained import load_captioner, open_folder
from showtell.errors import ShowtellError
from showtell.hardware.machine import MOVED

LIBRARIES = ("fastapi", "uvicorn", "python_multipart")

log = logging.getLogger(__name__)


def serve(
    model: Path,
    host: str,
    port: int,
    token: str | None,
    sentence: bool,
    network: list[str],
    device: str,
    precision: str,
) -> None:
    folder = open_folder(model, network)
    if not all(map(find_spec, LIBRARIES)):
        remedy = "pip install 'showtell[serve]'"
        if MOVED in os.environ:  # to the environment of the model's detector
            remedy = shlex.join([sys.executable, "-m", "pip", "install", *LIBRARIES])
        raise ShowtellError(f"serving needs an extra: {remedy}")
    from showtell.serving.access import Access
    from showtell.serving.server import listen, page_address, server_for

    with listen(host, port) as listener:  # a port that is taken is told before the model loads
        if token is None:
            token = os.environ.get("SHOWTELL_TOKEN") or None
        access = Access.on(host, listener.getsockname()[0], token)
        captioner = load_captioner(folder, device, precision)

        from showtell.serving.app import make_app
        from showtell.serving.rows import Answerer
        from showtell.serving.uploads import Limits

        app = make_app(Answerer(captioner, sentence), access, Limits())
        if folder.card.photos > 1:
            told = "warning: %s was trained on items of several photos, but is served one at a time"
            log.warning(told, model)
        if not access.hosts:
            log.warning("warning: photos and the token cross the network unencrypted")
        log.info("serving %s until Ctrl-C, at", model)
        print(page_address(listener, access), flush=True)
        server_for(app).run([listener])
