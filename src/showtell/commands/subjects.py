"""What `showtell caption` is asked to caption: photos, or items of several."""

import logging
import os
import re
from collections import defaultdict

from showtell.datasets.items import BETWEEN, item_name
from showtell.datasets.names import is_readable_photo, is_unread, unread_warning, walk

log = logging.getLogger(__name__)


def find_photos(arguments: list[str]) -> tuple[list[str], list[str]]:
    photos: list[str] = []
    failures: list[str] = []
    for argument in arguments:
        if not os.path.isdir(argument):
            photos.append(argument)
            continue
        files = [path for _, path in walk(argument, failures.append)]
        if unread := [*filter(is_unread, files)]:
            log.warning("warning: %s", unread_warning(unread))
        if found := [*filter(_is_subject, files)]:
            photos += found
        else:
            failures.append(f"{argument}: no photos in this folder")
    return [*map(os.path.normpath, photos)], failures


def _is_subject(path: str) -> bool:
    return is_readable_photo(path) and not path.endswith(".attention.png")  # not our own figures


def find_items(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The photos that are named are one item. So are those of each folder, at any depth."""
    named = [os.path.normpath(path) for path in arguments if not os.path.isdir(path)]
    photos, failures = find_photos([*filter(os.path.isdir, arguments)])
    by_folder = defaultdict(list)
    for photo in sorted(set(photos), key=_by_number):
        by_folder[os.path.dirname(photo)].append(photo)
    return [item_name(item) for item in (named, *by_folder.values()) if item], failures


def find_items_by_line(lines: list[str]) -> tuple[list[str], list[str]]:
    """A line's paths are parted by tabs, or as in an item's name."""
    items: list[str] = []
    failures: list[str] = []
    for line in lines:
        paths = line.replace(BETWEEN, "\t").split("\t")
        found, problems = find_items([path for path in paths if path])
        items += found
        failures += problems
    return items, failures


def _by_number(path: str) -> tuple[str, str]:
    """So that 10.png follows 9.png."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path
