"""A request's photos, in memory only and within the server's limits."""

import asyncio
import io
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from showtell.errors import ShowtellError
from showtell.vision.photos import has_more_pixels

MB = 1 << 20
FIELD = "image"
HOW = f"Send files as multipart/form-data under `{FIELD}`, as `curl -F {FIELD}=@photo.jpg` does."


@dataclass(frozen=True)
class Limits:
    # Of one request.
    body: int = 64 * MB
    photos: int = 100
    pixels: int = 80_000_000  # of each photo
    seconds: float = 120  # for the body to arrive
    # Of all the requests that are being sent, waiting or being captioned.
    queue: int = 64
    queue_bytes: int = 512 * MB


class Upload(io.BytesIO):
    """The loader's messages call an open file by its `name`."""

    def __init__(self, name: str, content: bytes) -> None:
        super().__init__(content)
        self.name = name


class Intake:
    """Use it from the event loop only."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._requests = 0
        self._bytes = 0
        self._checking = asyncio.Lock()  # even a photo's header can take much memory

    @contextmanager
    def place(self, request: Request) -> Iterator[None]:
        """Hold a place in the queue, or refuse before any of the body is read."""
        limits = self._limits
        is_chunked = "transfer-encoding" in request.headers  # and may be of any size
        size = limits.body if is_chunked else int(request.headers.get("content-length", 0))
        if size > limits.body:
            raise self._too_large()
        if self._requests >= limits.queue or self._bytes + size > limits.queue_bytes:
            holds = f"{limits.queue} requests or {limits.queue_bytes / MB:g} MB"
            message = f"the queue is full: it holds {holds}. Try again in a moment."
            raise HTTPException(503, message, {"Retry-After": "1"})
        self._requests += 1
        self._bytes += size
        try:
            yield
        finally:
            self._requests -= 1
            self._bytes -= size

    async def read(self, request: Request) -> list[Upload]:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise HTTPException(415, f"this is not a form with files. {HOW}")
        parser = MultiPartParser(request.headers, self._body(request))
        parser.spool_max_size = self._limits.body  # so that nothing is written to disk
        try:
            async with asyncio.timeout(self._limits.seconds):
                form = await parser.parse()
        except MultiPartException as error:
            raise HTTPException(400, f"{error.message} {HOW}") from None
        except (TimeoutError, ClientDisconnect):
            message = f"the photos did not arrive within {self._limits.seconds:g} seconds."
            raise HTTPException(408, message) from None
        try:
            uploads = [await _upload(field, value) for field, value in form.multi_items()]
        finally:
            await form.close()
        if not uploads:
            raise HTTPException(400, f"there is no photo in this request. {HOW}")
        async with self._checking:
            await run_in_threadpool(self._check, uploads)
        return uploads

    async def _body(self, request: Request) -> AsyncGenerator[bytes, None]:
        size = 0
        async for chunk in request.stream():
            size += len(chunk)
            if size > self._limits.body:
                raise self._too_large()
            yield chunk

    def _check(self, uploads: list[Upload]) -> None:
        limits = self._limits
        if len(uploads) > limits.photos:
            raise HTTPException(413, f"a request may hold {limits.photos} photos. Send fewer.")
        for upload in uploads:
            with suppress(ShowtellError):  # a bad photo gets its error when it is captioned
                if has_more_pixels(upload, limits.pixels):
                    limit = f"{limits.pixels / 1e6:g} megapixels"
                    message = f"{upload.name}: past the limit of {limit}; scale it down"
                    raise HTTPException(413, message)

    def _too_large(self) -> HTTPException:
        limit = f"{self._limits.body / MB:g} MB"
        return HTTPException(413, f"a request may hold {limit}. Send fewer or smaller photos.")


async def _upload(field: str, value: UploadFile | str) -> Upload:
    if not isinstance(value, UploadFile):
        raise HTTPException(400, f"`{field}` is text, and no URL or path is ever opened. {HOW}")
    if field != FIELD:
        raise HTTPException(400, f"there is no field `{field}`. {HOW}")
    return Upload(value.filename or "", await value.read())
