"""A real server on loopback, in a thread of the tests."""

import threading
from contextlib import contextmanager

import torch

from showtell.decoding.photos import PhotoCaptioner
from showtell.model_folder.folder import ModelFolder
from showtell.serving.access import Access
from showtell.serving.app import make_app
from showtell.serving.rows import Answerer
from showtell.serving.server import listen, page_address, server_for
from showtell.serving.uploads import Limits

LOOPBACK = "127.0.0.1"


def answerer_of(model):
    return Answerer(PhotoCaptioner(ModelFolder.open(model), torch.device("cpu"), "float32"))


@contextmanager
def serving(answerer, access=None, **limits):
    """Yields the address of its page."""
    access = access or Access.on(LOOPBACK, LOOPBACK, None)
    server = server_for(make_app(answerer, access, Limits(**limits)))
    with listen(LOOPBACK, 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield page_address(listener, access)
        finally:
            server.should_exit = True
            thread.join(30)
