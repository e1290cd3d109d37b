"""The server's routes. Every refusal is a JSON object with an `error`."""

import asyncio
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException as Refusal
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from showtell.decoding.options import Options
from showtell.errors import ShowtellError
from showtell.figures.html import filled
from showtell.io.text import FORMULA_STARTS
from showtell.serving.access import OPEN_PATH, Access
from showtell.serving.batches import Batcher
from showtell.serving.rows import Answerer
from showtell.serving.uploads import Intake, Limits

ON_THE_PAGE = 3  # captions of a photo
LINGER = 5  # seconds for which a refused body is still taken in, and dropped

log = logging.getLogger(__name__)


class Asked(BaseModel, extra="forbid"):
    top: int = 1
    attention: bool = False
    token: str = ""


def make_app(answerer: Answerer, access: Access, limits: Limits) -> ASGIApp:
    # Torch starts a team of threads for each thread that calls it, so only one does.
    thread = ThreadPoolExecutor(1)
    thread.submit(answerer.warm_up).result()
    batcher = Batcher(answerer.rows, thread)
    intake = Intake(limits)
    generator = answerer.captioner.generator
    folder = answerer.captioner.folder
    page = filled(
        "serve.html",
        name=folder.path.resolve().name,
        language=folder.card.language,
        limits=limits,
        top=min(ON_THE_PAGE, generator.width(Options())),
        formula_starts=FORMULA_STARTS,
    )

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with thread:
            batching = asyncio.create_task(batcher.run())
            yield
            batching.cancel()

    async def admit(request: Request) -> None:
        access.check(request)

    # FastAPI's own pages of docs would load scripts from another host.
    app = FastAPI(
        openapi_url=None, redirect_slashes=False, lifespan=lifespan, dependencies=[Depends(admit)]
    )
    for kind in (Refusal, RequestValidationError, ShowtellError):
        app.add_exception_handler(kind, _as_error)

    @app.get("/")
    async def home() -> Response:
        return HTMLResponse(page)

    @app.get(OPEN_PATH)
    async def health() -> Response:
        return JSONResponse({"status": "ok"})

    @app.post("/caption")
    async def caption(request: Request, asked: Annotated[Asked, Query()]) -> Response:
        try:
            options = Options(attention=asked.attention, top=asked.top)
            beam = generator.width(Options())
            if options.top > beam:
                raise ShowtellError(f"top may be at most this model's beam, {beam}.")
        except ShowtellError as error:
            raise HTTPException(400, str(error)) from None
        with intake.place(request):
            uploads = await intake.read(request)
            return JSONResponse(await batcher.caption(uploads, options))

    return _lingering(app)


async def _as_error(_: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        causes = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        return JSONResponse({"error": f"{causes}. The parameters are top and attention."}, 400)
    log.error("error: %s", error)  # it may name this machine's files
    return JSONResponse({"error": "the model failed. The server's log says why."}, 500)


def _lingering(app: ASGIApp) -> ASGIApp:
    """Answer at once, but close only when the body has come.

    Many clients read nothing until they have sent all, and would see a broken pipe for a 413.
    """

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        has_all = False

        async def receive_noting_the_end() -> Any:
            nonlocal has_all
            message = await receive()
            has_all = not message.get("more_body")
            return message

        async def send_and_linger(message: Message) -> None:
            if message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(LINGER):
                        while not has_all:
                            await receive_noting_the_end()
                message = {"type": "http.response.body"}
            await send(message)

        await app(scope, receive_noting_the_end, send_and_linger)

    return wrapped
