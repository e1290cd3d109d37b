"""Captions from a ready-made model. Each photo's is saved as it comes, so a killed job goes on."""

import logging
import time
from pathlib import Path
from typing import Any

from showtell.cache.attempts import note_saved_work
from showtell.cache.costs import parameters
from showtell.cache.keys import run_key
from showtell.cache.paths import saved
from showtell.cache.work import Work
from showtell.config.model import ReadyMade
from showtell.datasets.items import check_for_ready_made
from showtell.decoding.results import Split
from showtell.io.files import digest, publish, read_json, write_json
from showtell.io.progress import Progress
from showtell.io.streams import batched
from showtell.pretrained.locate import locate
from showtell.vision.photos import in_shard, load_listed

log = logging.getLogger(__name__)


def shard(
    work: Work,
    dataset: str,
    split: str,
    shard: str,
    settings: ReadyMade,
    checkpoint: Path,
    captions: Path,
    photos: Path,
    device: str,
    out: Path,
) -> None:
    pinned = read_json(checkpoint)
    listed = read_json(photos)
    inputs = run_key("generate.shard", model=pinned["content"], settings=settings)
    folder = work.use(saved("captions", dataset, digest(inputs)))
    names = Split(captions, split, [listed]).names
    check_for_ready_made(names)
    mine = in_shard({name: listed[name] for name in names}, shard)
    sources = {folder / f"{photo[0]}.json": photo for photo in mine.values()}
    earlier = folder.with_name(digest(inputs | {"revision": 1}))
    _adopt_right_captions(earlier, [*sources], pinned, settings)
    missing = [f for f in sources if not f.exists() or read_json(f)["forced"] < work.forced]
    log.info("captioning %d of %d photos into %s", len(missing), len(mine), folder)
    if missing:  # else torch need not even load
        from showtell.decoding.ready_made import ReadyMadeCaptioner
        from showtell.hardware.devices import claim_device, describe

        with claim_device(device) as claimed:
            model = ReadyMadeCaptioner(
                locate(pinned["source"], pinned["commit"]), settings, claimed
            )
            about = {"parameters": parameters(model.model), "device": describe(claimed)}
            progress = Progress("captioning", len(missing), "photos")
            for files in batched(missing, model.batch):
                images = [load_listed(sources[file]) for file in files]
                began = time.monotonic()
                written = model(images, int(digest([settings.seed, files[0].stem])[:15], 16))
                taken = {"seconds": (time.monotonic() - began) / len(files), "forced": work.forced}
                for file, (caption, ended) in zip(files, written, strict=True):
                    write_json(file, {"caption": caption, "ended": ended} | about | taken)
                note_saved_work()
                progress.advance(len(files))
    write_json(
        out, {name: read_json(folder / f"{photo}.json") for name, (photo, _) in mine.items()}
    )


def _adopt_right_captions(
    earlier: Path, files: list[Path], pinned: dict[str, Any], settings: ReadyMade
) -> None:
    """The first revision was wrong for only some models. The others' captions are kept."""
    found = [file for file in files if not file.exists() and (earlier / file.name).exists()]
    if not found:
        return
    from showtell.decoding.ready_made import earlier_captions_are_right

    if earlier_captions_are_right(locate(pinned["source"], pinned["commit"]), settings):
        for file in found:
            publish(earlier / file.name, file)
    else:
        log.info("the captions in %s were made wrongly, so they are made again", earlier)


def gather(
    split: str,
    shards: list[Path],
    settings: ReadyMade,
    checkpoint: Path,
    captions: Path,
    photos: Path,
    out: Path,
    attention: Path,
) -> None:
    found = {name: written for path in shards for name, written in read_json(path).items()}
    images = Split(captions, split, [read_json(photos)])
    pinned = read_json(checkpoint)
    each = [found[name] for name in images.names]
    seconds = sum(written["seconds"] for written in each) / len(each)
    model = {"weights": pinned["source"], "sha256": pinned["sha256"], "commit": pinned["commit"]}
    images.write(
        [{"caption": written["caption"], "ended": written["ended"]} for written in each],
        out,
        attention,
        facts={"device": each[0]["device"], "pretrained": model | settings.model_dump()},
        cost={"parameters": each[0]["parameters"], "seconds": seconds, "from": "photo"},
    )
