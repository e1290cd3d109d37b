"""Who may use the server."""

import ipaddress
import re
import secrets
from dataclasses import dataclass

from fastapi import HTTPException, Request

from showtell.errors import ShowtellError

OPEN_PATH = "/health"  # a container's probe has no token, and learns nothing else


@dataclass(frozen=True)
class Access:
    token: str | None
    hosts: frozenset[str] | None  # on loopback, the names by which it may be called

    @classmethod
    def on(cls, host: str, address: str, token: str | None) -> "Access":
        """For a server that was asked to listen on `host`, which is at `address`."""
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise ShowtellError("a token is one or more ASCII characters, with no space.")
        if not ipaddress.ip_address(address).is_loopback:
            return cls(token or secrets.token_urlsafe(24), None)
        return cls(token, frozenset({"localhost", "127.0.0.1", "::1", host.lower(), address}))

    def check(self, request: Request) -> None:
        if self.hosts:
            _check_caller(request, self.hosts)
        if self.token and request.scope["path"] != OPEN_PATH:
            _check_token(request, self.token)


def _check_caller(request: Request, hosts: frozenset[str]) -> None:
    """Any site that the user visits can send requests here, or point its own name at loopback.

    The port is not checked, since a tunnel changes it.
    """
    host = request.headers.get("host", "").lower()
    if re.sub(r":\d+$", "", host).strip("[]") not in hosts:
        raise HTTPException(403, "this Host is not served. Call the server localhost or 127.0.0.1.")
    origin = request.headers.get("origin")
    if origin is not None and origin.lower() != f"http://{host}":
        raise HTTPException(403, "this Origin is not served. Only the server's own page may call.")


def _check_token(request: Request, token: str) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        given = request.query_params.get("token", "")  # all that a link can do
    if not secrets.compare_digest(given.strip().encode(), token.encode()):
        raise HTTPException(
            401,
            "the token is missing or wrong. Open the address that the server printed, or send "
            "the header `Authorization: Bearer TOKEN`.",
            {"WWW-Authenticate": "Bearer"},
        )
