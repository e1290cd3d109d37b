"""SPICE, and the jars that pycocoevalcap does not ship for it."""

import json
import logging
import os
import platform
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from showtell.errors import ShowtellError
from showtell.io.download import download, file_name, is_url, unpack
from showtell.io.files import cache_folder, digest, publish, remove, write_bytes
from showtell.io.locks import locked
from showtell.metrics.java import JavaError, jar, java_version, run_java
from showtell.metrics.measurement import Measurement, Sample
from showtell.metrics.statistic import mean_counts

MAVEN = "https://repo.maven.apache.org/maven2"
# Each jar's path in a Maven repository, and the start of its SHA-256.
CORENLP = {
    f"edu/stanford/nlp/stanford-corenlp/3.6.0/stanford-corenlp-3.6.0{part}.jar": sha256
    for part, sha256 in (
        ("", "d341d5863276f55782c5ef73212222d6"),
        ("-models", "d285157bd7887ee3018094b5dbae092e"),
    )
}
# SPICE writes its results through the script engine that Java 15 removed.
NASHORN = {
    "org/openjdk/nashorn/nashorn-core/15.4/nashorn-core-15.4.jar": "6f816e84dfd63a81d4eaa7829c08",
    "org/ow2/asm/asm/7.3.1/asm-7.3.1.jar": "2f67e11ceec819ebd88ddee5300aba69",
    "org/ow2/asm/asm-commons/7.3.1/asm-commons-7.3.1.jar": "87cd8bb3c6bf6bcbb33fca48060c5065",
    "org/ow2/asm/asm-tree/7.3.1/asm-tree-7.3.1.jar": "f91a4a8aa868c5c4665bb4fd134019a9",
    "org/ow2/asm/asm-util/7.3.1/asm-util-7.3.1.jar": "182128592742ed4883ac82bf205f137b",
}
PARTS = ("Object", "Attribute", "Relation", "Color", "Cardinality", "Size")
OPENED = (
    "lang",
    "math",
    "util",
    "util.concurrent",
    "net",
    "text",
)  # packages that SPICE's cache needs
MAX_WORDS = 100  # the parser's memory grows with the square of a caption's length, or faster

log = logging.getLogger(__name__)


def _find(path: str) -> Path | None:
    folders = [cache_folder() / "spice", jar("spice/lib")]
    if named := os.environ.get("SHOWTELL_CORENLP"):
        folders.insert(0, Path(named))
    files = (folder / file_name(path) for folder in folders)
    return next((file for file in files if file.exists()), None)


def _wanted() -> dict[str, str]:
    return CORENLP | (NASHORN if java_version() >= 15 else {})


def missing_jars() -> dict[str, str]:
    """The address of each that is still to be fetched. For CoreNLP that may be Stanford's zip."""
    named = os.environ.get("SHOWTELL_CORENLP", "")
    maven = os.environ.get("SHOWTELL_MAVEN") or MAVEN
    return {
        path: named if path in CORENLP and is_url(named) else f"{maven.rstrip('/')}/{path}"
        for path in _wanted()
        if not _find(path)
    }


def spice_jars() -> list[Path]:
    """The jars' paths. Those that are missing are fetched first."""
    cache = cache_folder() / "spice"
    if missing := missing_jars():
        log.info("fetching SPICE's jars into %s (up to 400 MB, once)", cache)
    try:
        for path, url in missing.items():
            with locked(cache):
                if not _find(path) and url.endswith(path):
                    # It gets its final name only once its checksum is right.
                    new = download(url, cache / "new" / file_name(path), _wanted()[path])
                    new.replace(cache / new.name)
                elif not _find(path):
                    _from_zip(url, cache)
            if not _find(path):
                raise ShowtellError(f"{url} does not hold it.")
    except (ShowtellError, OSError) as error:
        raise JavaError(
            f"SPICE lacks {file_name(path)}: {error} SHOWTELL_MAVEN may name a mirror of Maven "
            "Central. In a working folder, then run `showtell fetch` on the report."
        ) from None
    return [*filter(None, map(_find, _wanted()))]


def _from_zip(url: str, cache: Path) -> None:
    archive = download(url, cache / file_name(url))
    for path in unpack(archive, cache / "unpacked", tuple(map(file_name, CORENLP))).rglob("*.jar"):
        publish(path, cache / path.name)
    remove(cache / "unpacked")
    remove(archive)


def measure(sample: Sample) -> Measurement:
    counts, parts = spice_counts(sample.captions, sample.references, sample.threads)
    return Measurement({"SPICE": counts}, details={"spice": parts})


def spice_counts(
    captions: Sequence[str], references: Sequence[Sequence[str]], threads: int
) -> tuple[np.ndarray, dict[str, float | None]]:
    """Each image's counts, and each kind of tuple's mean F-score over the images that have it."""

    def cut(text: str) -> str:
        return " ".join(text.split(" ")[:MAX_WORDS])

    items: list[dict[str, Any]] = [
        {"image_id": i, "test": cut(caption), "refs": [*map(cut, refs)]}
        for i, (caption, refs) in enumerate(zip(captions, references, strict=True))
    ]
    # SPICE's own store of parses has code for x86 alone, and takes keys of at most 511 bytes.
    texts = [text for item in items for text in (item["test"], *item["refs"])]
    fits = platform.machine() == "x86_64" and all(len(text.encode()) < 250 for text in texts)
    kept = cache_folder() / "spice/parses" / digest([item["refs"] for item in items])
    jars = [*spice_jars(), jar("spice/spice-1.0.jar")]
    try:
        results = _run(items, jars, threads, kept if fits else None)
    except JavaError as error:
        if not fits or "Java failed" not in str(error):
            raise
        log.info("SPICE failed with its store of parses, and runs again without it")
        kept.unlink(missing_ok=True)
        results = _run(items, jars, threads, None)
    parts: dict[str, float | None] = {}
    for part in PARTS:
        scores = [f for item in results if (f := item["scores"][part]["f"]) is not None]
        parts[part] = float(np.mean(scores)) if scores else None
    return mean_counts([item["scores"]["All"]["f"] or 0 for item in results]), parts


def _run(items: list[dict[str, Any]], jars: list[Path], threads: int, kept: Path | None) -> Any:
    """Run the jar on a copy of the `kept` parses, so that jobs share them on any file system."""
    with tempfile.TemporaryDirectory() as folder:
        given = Path(folder, "given.json")
        scored = Path(folder, "scored.json")
        parses = Path(folder, "data.mdb")
        given.write_text(json.dumps(items))
        command = [f"-Xmx{1200 + 150 * threads + len(items) // 2}m"]
        options = [given, "-out", scored, "-subset", "-silent", "-threads", threads]
        if kept:
            options += ["-cache", folder]
            if java_version() >= 9:
                command += [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in OPENED]
            if kept.exists():
                shutil.copyfile(kept, parses)
        command += ["-cp", os.pathsep.join(map(str, jars)), "edu.anu.spice.SpiceScorer"]
        run_java("SPICE", [*command, *options], seconds=600 + 2 * len(items))
        if not scored.exists() or not scored.stat().st_size:
            raise JavaError("SPICE's jar ended without a result. Try `showtell env java`.")
        if kept and not kept.exists():
            with suppress(OSError):  # the scores matter more
                write_bytes(kept, parses.read_bytes())
        return sorted(json.loads(scored.read_bytes()), key=lambda item: item["image_id"])
