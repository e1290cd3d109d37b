"""`showtell serve` under eight clients, each of which sends one photo after another.

python benchmarks/load.py rate MODEL PHOTOS     # against `showtell caption` on a folder
python benchmarks/load.py memory MODEL PHOTOS   # over 2,000 requests
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import psutil
import requests

from showtell.datasets.names import list_photos

SHOWTELL = [sys.executable, "-m", "showtell"]
CLIENTS = 8
ROUNDS = 3
UNTIMED = 32  # `caption`'s first batch, which also waits for the model to load
TIMED = 128
REQUESTS = 2000
BETWEEN_READINGS = 200


class Clients:
    def __init__(self, url: str) -> None:
        self.url = url
        self.pool = ThreadPoolExecutor(CLIENTS)
        self.own = threading.local()

    def caption(self, photos: list[Path], **query: object) -> list[str]:
        def post(photo: Path) -> str:
            if not hasattr(self.own, "session"):
                self.own.session = requests.Session()
            files = {"image": (photo.name, photo.read_bytes())}
            answer = self.own.session.post(f"{self.url}caption", files=files, params=query)
            answer.raise_for_status()
            return answer.json()[0]["caption"]

        return list(self.pool.map(post, photos))


@contextmanager
def server(model: str) -> Iterator[tuple[Clients, psutil.Process]]:
    command = [*SHOWTELL, "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (url := process.stdout.readline().strip()):
                sys.exit("the server did not start")
            yield Clients(url), psutil.Process(process.pid)
        finally:
            process.terminate()


def on_a_folder(model: str, folder: str) -> tuple[float, list[str]]:
    """The photos a second of `showtell caption`, once it has started, and their captions."""
    command = [*SHOWTELL, "caption", model, folder, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = [(time.perf_counter(), line) for line in process.stdout]
    if process.returncode:
        sys.exit("`showtell caption` failed")
    seconds = lines[-1][0] - lines[UNTIMED - 1][0]
    return TIMED / seconds, [json.loads(line)["caption"] for _, line in lines[UNTIMED:]]


def rate(model: str, photos: list[Path]) -> None:
    photos = [*islice(cycle(photos), UNTIMED + TIMED)]
    folder_rates = []
    served_rates = []
    with tempfile.TemporaryDirectory() as folder, server(model) as (clients, _):
        for number, photo in enumerate(photos):
            Path(folder, f"{number:04}{photo.suffix}").symlink_to(photo.absolute())
        clients.caption(photos[:UNTIMED])
        for _ in range(ROUNDS):  # in turns, so that a slow minute falls on both
            folder_rate, expected = on_a_folder(model, folder)
            folder_rates.append(folder_rate)
            began = time.perf_counter()
            served = clients.caption(photos[UNTIMED:])
            served_rates.append(TIMED / (time.perf_counter() - began))
            print(f"photos a second: caption {folder_rate:.1f}, serve {served_rates[-1]:.1f}")
    alone = statistics.median(folder_rates)
    together = statistics.median(served_rates)
    same = sum(one == other for one, other in zip(served, expected, strict=True))
    print(f"medians: caption {alone:.1f}, serve {together:.1f}, which is {together / alone:.0%}")
    print(f"{same} of {TIMED} captions are the same")


def memory(model: str, photos: list[Path]) -> None:
    """A tenth of the requests are as the page makes them, with alternatives and attention."""
    stream = cycle(photos)
    as_the_page = BETWEEN_READINGS // 10
    with server(model) as (clients, process):
        for done in range(BETWEEN_READINGS, REQUESTS + 1, BETWEEN_READINGS):
            clients.caption([*islice(stream, as_the_page)], top=3, attention=True)
            clients.caption([*islice(stream, BETWEEN_READINGS - as_the_page)])
            megabytes = process.memory_info().rss / 2**20
            print(f"after {done} requests: {megabytes:.0f} MB, {process.num_fds()} open files")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("rate", "memory"))
    parser.add_argument("model")
    parser.add_argument("photos", help="a folder")
    given = parser.parse_args()
    found = [Path(path) for path in list_photos([given.photos]).values()]
    (rate if given.measure == "rate" else memory)(given.model, found)
