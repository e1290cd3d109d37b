"""Which group, such as a class, each image is in. Groups are read as if they were captions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from showtell.config.data import Columns, Dataset
from showtell.datasets.captions import read_captions
from showtell.datasets.columns import Request
from showtell.datasets.pairing import Matcher, of_items
from showtell.datasets.together import wanted_headings
from showtell.errors import ShowtellError, refuse, some

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".parquet", ".gz")


def is_file(groups: str) -> bool:
    return groups.lower().endswith(SUFFIXES) or Path(groups).expanduser().is_file()


def read_groups(
    settings: Dataset, caption_files: Sequence[str], items: list[dict[str, Any]], split: str
) -> dict[str, str]:
    """The group of each of a split's images. The files may name other images too."""
    given = str(settings.groups)
    columns = Columns(image=settings.columns.image, caption=[given])
    request = Request(columns, settings.encoding, extra=wanted_headings(settings))
    if is_file(given):
        caption_files = [given]
        request = Request(
            Columns(caption=["group"]),
            settings.encoding,
            caption_option="the headings `image` and `group`",
            optional=("group",),
        )
    records = read_captions(caption_files, request._replace(labels=True, splits=False))
    problems = records.problems
    found: dict[str, str] = {}
    matcher = Matcher(of_items(items))
    for image, group, place in (record for record in records.captions if record.caption):
        if len(names := matcher.find(image, records.images[image].id)) > 1:
            problems.append(f"{place}: image {image} could be {some(names, 4)}")
        elif names and found.setdefault(names[0], group) != group:
            problems.append(f"{place}: {image} is in both '{found[names[0]]}' and '{group}'")
    refuse(f"`groups: {given}` has problems", problems, "Give each image one group.")
    wanted = [item["name"] for item in items if item["split"] == split]
    if lacking := [name for name in wanted if name not in found]:
        raise ShowtellError(
            f"`groups: {given}` has no group for {len(lacking)} of the {len(wanted)} images in the "
            f"{split} split: {some(lacking, 4)}. Give each one, such as `other`."
        )
    return {name: found[name] for name in wanted}
