"""SPICE, and the jars that pycocoevalcap does not ship for it."""

import json
import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from showtell.errors import ShowtellError
from showtell.io.download import download, file_name, is_url, unpack
from showtell.io.files import cache_folder, locked, publish, remove
from showtell.metrics.java import jar, java_version, run_java
from showtell.metrics.statistic import mean_counts

STANFORD_ZIP = "https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip"
CORENLP = {
    "stanford-corenlp-3.6.0.jar": "edu.stanford.nlp:stanford-corenlp:3.6.0",
    "stanford-corenlp-3.6.0-models.jar": "edu.stanford.nlp:stanford-corenlp:3.6.0:jar:models",
}
# SPICE writes its results through the script engine that Java 15 removed.
NASHORN = {"nashorn-core-15.4.jar": "org.openjdk.nashorn:nashorn-core:15.4"} | {
    f"{name}-7.3.1.jar": f"org.ow2.asm:{name}:7.3.1"
    for name in ("asm", "asm-commons", "asm-tree", "asm-util")
}
PARTS = ("Object", "Attribute", "Relation", "Color", "Cardinality", "Size")
MAX_WORDS = 100  # the parser's memory grows with the square of a caption's length, or faster

log = logging.getLogger(__name__)


class NoJars(ShowtellError):
    pass


def spice_jars(fetch: bool = True) -> list[Path]:
    """Fetch what is missing. SHOWTELL_CORENLP may name a folder with the jars, or the zip's URL."""
    cache, source = cache_folder() / "spice", os.environ.get("SHOWTELL_CORENLP", "")
    folders = [cache, jar("spice/lib")]
    if source and not is_url(source):
        folders.insert(0, Path(source))

    def find(name: str) -> Path | None:
        return next((folder / name for folder in folders if (folder / name).exists()), None)

    wanted = CORENLP | (NASHORN if java_version() >= 15 else {})
    causes = []
    # Maven first, unless told otherwise: Stanford's server is less reliable.
    for way in ("zip", "maven") if is_url(source) else ("maven", "zip"):
        if not fetch or all(map(find, CORENLP if way == "zip" else wanted)):
            continue
        log.info("fetching SPICE's jars into %s (up to 400 MB, once)", cache)
        try:
            with locked(cache):
                if way == "zip":
                    _from_zip(source if is_url(source) else STANFORD_ZIP, cache)
                for name in wanted if way == "maven" else ():
                    if not find(name):
                        _from_maven(wanted[name], cache / name)
        except ShowtellError as error:
            causes.append(str(error))
    if missing := [name for name in wanted if not find(name)]:
        raise NoJars(
            f"SPICE lacks {', '.join(missing)}: {' '.join(causes)} Put them in {cache}, or install "
            "`mvn`; in a working folder, then run `showtell fetch` on the report. Java 11, which "
            "`showtell env java` installs, needs only the two CoreNLP jars."
        )
    return [path for path in map(find, wanted) if path]


def _from_zip(url: str, cache: Path) -> None:
    archive = download(url, cache / file_name(url))
    for path in unpack(archive, cache / "unpacked", tuple(CORENLP)).rglob("*.jar"):
        publish(path, cache / path.name)
    remove(cache / "unpacked")
    remove(archive)


def _from_maven(artifact: str, target: Path) -> None:
    if not shutil.which("mvn"):
        raise ShowtellError("`mvn` is not installed.")
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        command = ["mvn", "-q", "-B", "-C", "dependency:copy", f"-Dartifact={artifact}"]
        done = subprocess.run([*command, "-DoutputDirectory=."], cwd=folder, capture_output=True)
        found = list(Path(folder).rglob(target.name))
        if done.returncode or not found:
            raise ShowtellError(f"`mvn` could not get {artifact}.")
        publish(found[0], target)


def spice_counts(
    captions: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[np.ndarray, dict[str, float | None]]:
    """Also the mean F-score of each kind of tuple, over the images that have such tuples."""

    def cut(text: str) -> str:
        return " ".join(text.split(" ")[:MAX_WORDS])

    items = [
        {"image_id": i, "test": cut(caption), "refs": [*map(cut, refs)]}
        for i, (caption, refs) in enumerate(zip(captions, references, strict=True))
    ]
    classes = os.pathsep.join(map(str, [*spice_jars(), jar("spice/spice-1.0.jar")]))
    with tempfile.TemporaryDirectory() as folder:
        given, scored = Path(folder, "given.json"), Path(folder, "scored.json")
        given.write_text(json.dumps(items))
        command = [f"-Xmx{1500 + len(items) // 2}m", "-cp", classes, "edu.anu.spice.SpiceScorer"]
        options = [given, "-out", scored, "-subset", "-silent"]
        run_java("SPICE", [*command, *options], seconds=600 + 2 * len(items))
        if not scored.exists() or not scored.stat().st_size:
            raise ShowtellError("SPICE's jar ended without a result. Try `showtell env java`.")
        results = sorted(json.loads(scored.read_bytes()), key=lambda item: item["image_id"])
    parts: dict[str, float | None] = {}
    for part in PARTS:
        scores = [f for item in results if (f := item["scores"][part]["f"]) is not None]
        parts[part] = float(np.mean(scores)) if scores else None
    return mean_counts([item["scores"]["All"]["f"] or 0 for item in results]), parts
