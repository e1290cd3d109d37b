"""An item is what one text describes: a photo, or several, such as two views of a chest.

An item of several is named by its photos' names in their order, as in `front.png // side.png`.
"""

from collections.abc import Container, Iterable

from showtell.errors import ShowtellError

BETWEEN = " // "  # no file's path holds it
MAX_PHOTOS = 32  # of an item


def item_name(photos: Iterable[str]) -> str:
    return BETWEEN.join(photos)


def photos_of(item: str) -> list[str]:
    return item.split(BETWEEN)


def photos_of_all(items: Iterable[str]) -> list[str]:
    """Each once, though items may share it."""
    return list(dict.fromkeys(photo for item in items for photo in photos_of(item)))


def has_photos(source: Container[str], item: str) -> bool:
    """An item with one bad photo is a bad item: its text may be about that photo."""
    return all(photo in source for photo in photos_of(item))


def most_photos(items: Iterable[str]) -> int:
    return max((len(photos_of(item)) for item in items), default=1)


def as_json(item: str) -> str | list[str]:
    """A photo's name, or a list of several."""
    return photos_of(item) if BETWEEN in item else item


def check_for_ready_made(items: Iterable[str]) -> None:
    refuse_several(items, "a `pretrained:` model", "Use `nearest`, or a network such as m2-small.")


def refuse_several(items: Iterable[str], reader: str, remedy: str) -> None:
    """For a `reader` that can take only one photo for each text."""
    for item in items:
        if BETWEEN in item:
            raise ShowtellError(
                f"{reader} reads one photo for each text, but {item} has several. {remedy}"
            )
