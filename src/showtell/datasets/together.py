"""The columns that say which images stay together, and which fold each is in."""

from collections import Counter
from collections.abc import Collection, Mapping

from showtell.config.data import Dataset
from showtell.datasets.headings import heading_key
from showtell.datasets.records import Entry, Records
from showtell.errors import some

# The widest comes first and is the only one used, since each patient may have a study 1.
GROUP_HEADINGS = (
    "patient_id",
    "patient",
    "patient_name",
    "mrn",
    "subject_id",
    "participant_id",
    "case_id",
    "study_id",
    "study_uid",
    "study_instance_uid",
    "exam_id",
    "accession_number",
    "lesion_id",
    "slide_id",
    "video_id",
)
FOLD_HEADINGS = ("fold", "kfold", "cv_fold", "fold_id")


def wanted_headings(settings: Dataset) -> frozenset[str]:
    """For `Request.extra`."""
    return frozenset([*_group_headings(settings), *_fold_headings(settings)])


def read_groups(
    records: Records, names: Collection[str], settings: Dataset
) -> tuple[str, dict[str, list[str]]]:
    """The heading that keeps images together, and the groups of those that have any."""
    heading, values = _first_column(records.images, names, _group_headings(settings))
    if settings.keep_together not in (None, "auto") and not values:
        records.problems.append(
            f"`keep_together:` names '{settings.keep_together}', but the caption files have no "
            "such column, or it is empty"
        )
    groups = {name: sorted({v.casefold() for v in found}) for name, found in values.items()}
    sizes = Counter(group for found in groups.values() for group in found)
    # A column that has another value for each image is only one more name for it.
    return (heading, groups) if max(sizes.values(), default=0) > 1 else ("", {})


def read_folds(records: Records, names: Collection[str], settings: Dataset) -> dict[str, int]:
    """The folds that a column states, numbered from 1; empty if there is no such column."""
    heading, values = _first_column(records.images, names, _fold_headings(settings))
    if settings.columns.fold and settings.folds and not values:
        records.problems.append(
            f"`columns: {{fold: …}}` names '{settings.columns.fold}', but the caption files have "
            "no such column, or it is empty"
        )
    labels = sorted({label for found in values.values() for label in found}, key=_by_number)
    # A `fold` that nobody named may hold train, val and test.
    if not (settings.columns.fold or any(label[-1].isdecimal() for label in labels)):
        return {}
    if values and len(labels) != settings.folds:
        records.problems.append(
            f"`folds:` is {settings.folds}, but '{heading}' holds {len(labels)}: {some(labels)}. "
            "Give their number, or rename the column"
        )
    for name, found in values.items():
        if len(found) > 1:
            records.problems.append(f"{name} is in the folds {some(found)}; give it one")
    numbers = {label: number for number, label in enumerate(labels, 1)}
    return {name: numbers[found[0]] for name, found in values.items()}


def _by_number(label: str) -> tuple[int, str]:
    """So that 10 follows 9."""
    return len(label), label


def _group_headings(settings: Dataset) -> tuple[str, ...]:
    if settings.keep_together == "auto":
        return GROUP_HEADINGS
    return (settings.keep_together,) if settings.keep_together else ()


def _fold_headings(settings: Dataset) -> tuple[str, ...]:
    if not settings.folds:
        return ()
    return (settings.columns.fold,) if settings.columns.fold else FOLD_HEADINGS


def _first_column(
    entries: Mapping[str, Entry], names: Collection[str], wanted: tuple[str, ...]
) -> tuple[str, dict[str, list[str]]]:
    """The first of the wanted columns that the files have, and the images' values in it."""
    present = dict.fromkeys(heading for name in names for heading in entries[name].extra)
    for key in map(heading_key, wanted):
        # Several files may spell it differently.
        spellings = [h for h in present if key in map(heading_key, (h, h.rpartition(".")[2]))]
        if spellings:
            values = {
                name: [*{v: None for h in spellings for v in entries[name].extra.get(h, ())}]
                for name in names
            }
            return spellings[0], {name: found for name, found in values.items() if found}
    return "", {}
