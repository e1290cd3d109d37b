"""The socket, and uvicorn on it."""

import socket
from urllib.parse import urlencode

import uvicorn
from starlette.types import ASGIApp

from showtell.errors import ShowtellError
from showtell.serving.access import Access

HEADERS = [
    ("Cache-Control", "no-store"),
    ("Referrer-Policy", "same-origin"),  # the page's address may hold the token
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ShowtellError(
            f"cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None
    # Else an answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def page_address(listener: socket.socket, access: Access) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    query = f"?{urlencode({'token': access.token})}" if access.token else ""
    return f"http://{host}:{port}/{query}"


def server_for(app: ASGIApp) -> uvicorn.Server:
    """It logs no requests, whose addresses may hold the token."""
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, headers=HEADERS, ws="none", lifespan="on"
    )
    return uvicorn.Server(config)
