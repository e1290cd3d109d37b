"""Requests that come together are captioned together, one batch at a time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import NamedTuple

from showtell.decoding.caption_rows import Fields
from showtell.decoding.options import Options
from showtell.decoding.photos import BATCH
from showtell.serving.uploads import Upload

# Seconds to wait for one more request. Clients that were answered together come back together,
# and would otherwise be split into a batch of one and a batch of the rest.
PAUSE = 0.01

Work = Callable[[list[Upload], Options], list[Fields]]  # gives a row for each photo


class Job(NamedTuple):
    uploads: list[Upload]
    options: Options
    rows: asyncio.Future[list[Fields]]


class Batcher:
    """`run` must be running in the event loop that calls `caption`."""

    def __init__(self, work: Work, thread: Executor) -> None:
        self._work = work
        self._thread = thread
        self._waiting: list[Job] = []
        self._arrival = asyncio.Event()

    async def caption(self, uploads: list[Upload], options: Options) -> list[Fields]:
        job = Job(uploads, options, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self._arrival.set()
        return await job.rows

    async def run(self) -> None:
        while True:
            await self._gather()
            await self._answer(self._take())

    async def _gather(self) -> None:
        """Until a batch is full, or some request waits and no other follows it at once."""
        with suppress(TimeoutError):
            while sum(len(job.uploads) for job in self._waiting) < BATCH:
                self._arrival.clear()
                async with asyncio.timeout(PAUSE if self._waiting else None):
                    await self._arrival.wait()

    def _take(self) -> list[Job]:
        """The oldest request, and those with its options that fit in beside it."""
        first, *others = self._waiting
        batch = [first]
        room = BATCH - len(first.uploads)
        self._waiting = []
        for job in others:
            if job.options == first.options and len(job.uploads) <= room:
                batch.append(job)
                room -= len(job.uploads)
            else:
                self._waiting.append(job)
        return batch

    async def _answer(self, batch: list[Job]) -> None:
        uploads = [upload for job in batch for upload in job.uploads]
        loop = asyncio.get_running_loop()
        try:
            rows = await loop.run_in_executor(self._thread, self._work, uploads, batch[0].options)
        except Exception as error:
            if len(batch) > 1:  # only the request that caused it shall fail
                for job in batch:
                    await self._answer([job])
            elif not batch[0].rows.cancelled():
                batch[0].rows.set_exception(error)
            return
        remaining = iter(rows)
        for job in batch:
            its_rows = [next(remaining) for _ in job.uploads]
            if not job.rows.cancelled():
                job.rows.set_result(its_rows)
