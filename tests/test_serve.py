"""`showtell serve`, called over loopback."""

import http.client
import io
import json
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from PIL import Image
from serving import LOOPBACK, answerer_of, serving
from support import save_model

from showtell import ShowtellError
from showtell.serving.access import Access
from showtell.serving.uploads import MB


@pytest.fixture(scope="module")
def answerer(built):
    return answerer_of(built / "models/scenes_tiny")


@pytest.fixture(scope="module")
def url(answerer):
    with serving(answerer) as address:
        yield address


@pytest.fixture(scope="module")
def photos(built):
    paths = sorted((built / "source/images").iterdir())[:8]
    return [(path.name, path.read_bytes()) for path in paths]


def post(url, photos, headers=None, **query):
    files = [("image", photo) for photo in photos]
    address = f"{url.partition('?')[0]}caption"
    return requests.post(address, files=files, headers=headers, params=query, timeout=120)


class Gate:
    """Holds the server's first batch back until it is opened, and notes every batch."""

    def __init__(self, answerer):
        self.captioner, self.warm_up, self._rows = (
            answerer.captioner,
            answerer.warm_up,
            answerer.rows,
        )
        self.entered, self.opened, self.batches = threading.Event(), threading.Event(), []

    def rows(self, uploads, options):
        self.batches.append([upload.name for upload in uploads])
        self.entered.set()
        assert self.opened.wait(60)
        if "fatal.jpg" in self.batches[-1]:
            raise ShowtellError("/home/maker/model gives NaN")
        return self._rows(uploads, options)


def test_the_rows_are_those_of_the_command(url, photos, built, cli):
    for name, content in photos[:3]:
        Path(name).write_bytes(content)
    command = ("caption", built / "models/scenes_tiny", ".", "--json")
    served = post(url, photos[:3]).json()
    assert served == cli(*command).lines()
    assert post(url, photos[:3], top=3).json() == cli(*command, "--top", 3).lines()
    assert requests.get(f"{url}health").json() == {"status": "ok"}


def test_a_bad_photo_gets_its_own_error(url, photos):
    bad = [("<b>é.jpg", b"no photo"), ("empty.jpg", b""), ("cut.jpg", photos[0][1][:900])]
    first, *errors, last = post(url, [photos[0], *bad, photos[1]], attention=True).json()
    assert [row["error"].partition(": ")[0] for row in errors] == [name for name, _ in bad]
    assert [list(row) for row in errors] == [["image", "error"]] * 3
    for row, alone in zip((first, last), post(url, photos[:2]).json(), strict=True):
        written = "".join(word["space"] + word["text"] for word in row["words"])
        assert written == row["caption"] == alone["caption"]


def test_waiting_requests_are_batched_and_a_full_queue_is_told_at_once(answerer, url, photos):
    alone = [post(url, [photo]).json()[0] for photo in photos]
    gate = Gate(answerer)
    with serving(gate, queue=7) as held, ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(post, held, photos[:1])]
        assert gate.entered.wait(60)
        calls += [pool.submit(post, held, [photo]) for photo in photos[1:]]
        refused = next(as_completed(calls)).result()  # while the model is still busy
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert requests.get(f"{held}health").ok
        gate.opened.set()
        for call, row in zip(calls, alone, strict=True):
            if call.result() is not refused:
                assert call.result().json()[0]["caption"] == row["caption"]
                assert call.result().json()[0]["log_prob"] == pytest.approx(row["log_prob"], 1e-3)
        assert post(held, photos[:1]).ok
    assert max(map(len, gate.batches)) > 1


def test_a_failure_or_an_option_reaches_no_other_request(answerer, photos):
    gate = Gate(answerer)
    with serving(gate) as url, ThreadPoolExecutor(4) as pool:
        pool.submit(post, url, photos[:1])
        assert gate.entered.wait(60)
        fatal = pool.submit(post, url, [("fatal.jpg", photos[0][1])])
        plain = pool.submit(post, url, photos[1:3])
        several = pool.submit(post, url, photos[3:4], top=2)
        time.sleep(0.3)  # for those to arrive; if they are late, they are only not batched
        gate.opened.set()
        assert (fatal.result().status_code, "maker" in fatal.result().text) == (500, False)
        assert ["alternatives" in row for row in plain.result().json()] == [False, False]
        assert len(several.result().json()[0]["alternatives"]) == 2


def test_only_files_are_taken(url, photos, built):
    path = str(built / "source/images" / photos[0][0])
    answers = [
        (400, post(url, [(None, path)])),
        (400, post(url, [(None, f"{url}health")])),
        (400, post(url, photos[:1], image=path)),
        (400, post(url, photos[:1], top=0)),
        (400, post(url, photos[:1], top=6)),
        (400, requests.post(f"{url}caption", files={"photo": photos[0]})),
        (400, requests.post(f"{url}caption", "x", headers={"Content-Type": "multipart/form-data"})),
        (415, requests.post(f"{url}caption", json={"image": path})),
        (415, requests.post(f"{url}caption")),
        (404, requests.get(f"{url}docs")),
    ]
    assert [(got.status_code, *got.json()) for _, got in answers] == [
        (status, "error") for status, _ in answers
    ]


def test_on_loopback_other_hosts_and_origins_are_refused(url, photos):
    port = urlsplit(url).port
    for host in (f"localhost:{port}", "LOCALHOST", "[::1]:9000"):
        assert post(url, photos[:1], {"Host": host, "Origin": f"http://{host}"}).ok
    others = [{"Host": host} for host in ("photos.example", f"localhost.example:{port}")]
    others += [{"Origin": origin} for origin in ("http://photos.example", "null", "")]
    others += [{"Origin": f"http://{LOOPBACK}:{port + 1}"}]
    for headers in others:
        assert post(url, photos[:1], headers).status_code == 403
        assert requests.get(url, headers=headers).status_code == 403


def test_beyond_loopback_a_token_is_made_and_needed(answerer, photos):
    """The rules of another address, on a server that listens on loopback."""
    access = Access.on("0.0.0.0", "0.0.0.0", None)
    assert len(access.token) >= 32
    assert access.token != Access.on("::", "::", None).token
    assert Access.on("localhost", LOOPBACK, "given").token == "given"
    with serving(answerer, access) as url:
        bare = url.partition("?")[0]
        assert [requests.get(each).status_code for each in (url, bare)] == [200, 401]
        assert requests.get(f"{bare}health").ok
        for wrong in ("", "Bearer", "Bearer é", f"Bearer {access.token}x", access.token):
            assert post(url, photos[:1], {"Authorization": wrong}).status_code == 401
        right = {"Authorization": f"Bearer {access.token}", "Host": "photos.example"}
        assert post(url, photos[:1], right).ok


def png_that_claims(width, height):
    """It has one pixel, so decoding it would give an error and no 413."""
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "png")
    data = file.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_or_photos_get_413(url, photos):
    for side in (9_000, 12_000, 60_000):
        answer = post(url, [photos[0], ("vast.png", png_that_claims(side, side))])
        assert answer.status_code == 413
        assert answer.json()["error"].startswith("vast.png: past the limit of 80 megapixels")
    assert post(url, [("a.jpg", b"x")] * 101).status_code == 413


def start_post(url, size):
    """Only the headers are sent."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": str(size)}
    connection.request("POST", "/caption", headers=headers)
    return connection


def test_a_large_body_gets_413_however_it_is_sent(answerer, photos):
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    start = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'
    with serving(answerer, body=MB, queue_bytes=MB, seconds=0.5) as url:
        connection = start_post(url, MB + 1)
        assert json.load(connection.getresponse())["error"].startswith("a request may hold 1 MB")
        connection.close()
        chunks = iter([start, *[bytes(MB // 2)] * 3])
        assert requests.post(f"{url}caption", chunks, headers=form).status_code == 413
        with pytest.raises(urllib.error.HTTPError, match="413"):  # it sends all before it reads
            urllib.request.urlopen(urllib.request.Request(f"{url}caption", bytes(30 * MB), form))

        stalled = [start_post(url, MB), start_post(url, MB)]
        assert sorted(each.getresponse().status for each in stalled) == [408, 503]
        for each in stalled:
            each.close()
        assert post(url, photos[:1]).ok


def test_no_upload_reaches_the_disk(url, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)  # where a large part would go
    file = io.BytesIO()
    Image.new("RGB", (1000, 1000), "red").save(file, "bmp")
    assert "caption" in post(url, [("three megabytes.bmp", file.getvalue())]).json()[0]


def test_what_keeps_it_from_starting_gets_one_message(built, cli, monkeypatch):
    model = built / "models/scenes_tiny"
    with socket.create_server((LOOPBACK, 0)) as taken:
        results = {"already in use": cli("serve", model, "--port", taken.getsockname()[1])}
    results["port must be"] = cli("serve", model, "--port", 70000)
    results["with no space"] = cli("serve", model, "--port", 0, "--token", "")
    results["made-up"] = cli("serve", save_model(Path("of-features")), "--port", 0)
    monkeypatch.setattr("showtell.commands.serve.find_spec", lambda _: None)
    results["pip install 'showtell[serve]'"] = cli("serve", model)
    for cause, (code, out, err) in results.items():
        assert (code, out, cause in err, err.count("\n")) == (1, "", True, 1), err


@pytest.mark.slow
def test_the_command_prints_its_address_and_ends_on_ctrl_c(built, photos, monkeypatch):
    monkeypatch.setenv("SHOWTELL_TOKEN", "a+b/c=")
    command = [sys.executable, "-m", "showtell", "serve", built / "models/scenes_tiny"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # as in a terminal
    with subprocess.Popen([*command, "--port", "0", "--sentence"], **options) as process:
        try:
            url = process.stdout.readline().strip()
            assert (urlsplit(url).hostname, requests.get(url).ok) == (LOOPBACK, True)
            assert post(url, photos[:1]).status_code == 401
            (row,) = post(url, photos[:1], token="a+b/c=").json()
            assert (row["caption"][0].isupper(), row["caption"][-1]) == (True, ".")
        finally:
            process.send_signal(signal.SIGINT)
        told = process.communicate(timeout=60)[1]
    assert (process.returncode, told.count("\n")) == (130, 1), told
