"""Finds the settings that a user has stated and that have no effect, so that they are refused.

What an entry only inherits from its `base:` is no mistake: a fine-tuned m2-small still has a
`network:`. Nor is a setting that some entry built on this one does read.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from showtell.config import effects
from showtell.config.effects import Unread, dotted_keys, reason_for
from showtell.config.model import Model, NetworkSettings, Own
from showtell.config.section import Section
from showtell.io import migrations
from showtell.io.files import read_json

if TYPE_CHECKING:
    from showtell.config.catalog import Catalog


def idle_settings(catalog: "Catalog") -> Iterator[str]:
    """One line for each."""
    for layer in catalog.user_layers:
        for kind in ("datasets", "extractors", "models"):
            for name, entry in layer.get(kind, {}).items():
                yield from _idle_in_entry(catalog, kind, name, entry or {})
    for name in catalog.names("compare"):
        yield from _idle_in_comparison(catalog, name)


def _idle_in_entry(
    catalog: "Catalog", kind: str, name: str, entry: Mapping[str, Any]
) -> Iterator[str]:
    general = {key: value for key, value in entry.items() if key not in ("base", "per_dataset")}
    by_dataset = {"": general} | entry.get("per_dataset", {})
    for dataset, stated in by_dataset.items():
        place = f"{kind}.{name}.per_dataset.{dataset}" if dataset else f"{kind}.{name}"
        settings, unread = _unread(catalog, kind, name, dataset)
        for key in dotted_keys(stated):
            reason = reason_for(key, unread)
            if not reason or _misleads_nobody(catalog, settings, key, stated):
                continue
            if not _is_read_by_an_heir(catalog, kind, name, dataset, key):
                yield f"{place}.{key}: it has no effect, since {reason}. Take it out"


def _unread(catalog: "Catalog", kind: str, name: str, dataset: str) -> tuple[Section, Unread]:
    if kind == "datasets":
        return catalog.dataset(name), effects.unread_by_dataset(catalog.dataset(name))
    if kind == "extractors":
        return catalog.extractor(name), effects.unread_by_extractor(catalog.extractor(name))
    model = catalog.model(name, dataset)
    on_grid = bool(model.extractor and catalog.extractor(model.extractor).backbone)
    return model, effects.unread_by_model(model, _real_network(catalog, model), on_grid)


def _is_read_by_an_heir(catalog: "Catalog", kind: str, name: str, dataset: str, key: str) -> bool:
    """Or by the entry itself on some data set."""
    datasets = [dataset] if dataset or kind != "models" else ["", *catalog.names("datasets")]
    return any(
        not reason_for(key, _unread(catalog, kind, heir, on)[1])
        for heir in catalog.names(kind)
        if name in catalog.lineage(kind, heir)
        for on in datasets
    )


def _misleads_nobody(
    catalog: "Catalog", settings: Section, key: str, stated: Mapping[str, Any]
) -> bool:
    if isinstance(settings, Model):
        if key == "network.source":  # it permits running the code of a given model's network
            real = _real_network(catalog, settings)
            return not settings.ensemble and (real is None or isinstance(real, Own))
        if key in effects.SCST and "epochs" in stated["scst"] and not settings.scst.epochs:
            return True  # the stage is switched off in plain sight, and its settings are kept
        if key.startswith("network.") and (settings.init_from or settings.weights):
            return _is_true_of_the_given_network(catalog, settings, key)
        if key in effects.ROWS:  # one recipe serves for regions and for grids
            return True
    *above, last = key.split(".")
    section: Any = settings
    for part in above:
        section = getattr(section, part, None)
    field = type(section).model_fields.get(last) if isinstance(section, Section) else None
    return field is not None and getattr(section, last) == field.default


def _is_true_of_the_given_network(catalog: "Catalog", model: Model, key: str) -> bool:
    real = _real_network(catalog, model)
    if real is None:  # then the folder is missing or damaged, which its jobs will say
        return True
    if key in effects.ROWS and not real.rows:  # training on a grid has lifted them
        return True
    stated: Any = model.network.model_dump() if model.network else {}
    found: Any = real.model_dump()
    for part in key.split(".")[1:]:
        stated = stated.get(part) if isinstance(stated, dict) else None
        found = found.get(part) if isinstance(found, dict) else None
    return stated == found


def _real_network(
    catalog: "Catalog", model: Model, seen: tuple[str, ...] = ()
) -> NetworkSettings | None:
    """The one that a model runs, which a given folder brings. None if that cannot be told."""
    folder = model.init_from or model.weights
    if not folder:
        return None if model.ensemble else model.network
    # A folder of this workflow's may not be built yet, or be about to be built again.
    ours = re.fullmatch(r"models/([^_/]+)_([^_/]+)", Path(folder).as_posix())
    is_ours = ours and ours[1] in catalog.names("datasets") and catalog.has_model(ours[2])
    if ours and is_ours and folder not in seen:
        return _real_network(catalog, catalog.model(ours[2], ours[1]), (*seen, folder))
    with suppress(OSError, ValueError, KeyError, TypeError):
        card = read_json(Path(folder).expanduser() / "model.json")
        migrations.mend_model_card(card)
        return TypeAdapter(NetworkSettings).validate_python(card["settings"]["network"])
    return None


def _idle_in_comparison(catalog: "Catalog", name: str) -> Iterator[str]:
    """Rows that differ only in such a setting would be labelled with an ablation that never ran."""
    comparison = catalog.comparison(name)
    dataset = catalog.dataset(str(comparison.dataset)).train_on or str(comparison.dataset)
    seeds_matter = False
    for base in comparison.models:
        points = comparison.points(base, catalog.model(base))
        unread = [_unread(catalog, "models", model, dataset)[1] for model in points]
        seeds_matter |= any("seed" not in of_point for of_point in unread)
        for key in next(iter(points.values())):
            reasons = [reason_for(key, of_point) for of_point in unread]
            if all(reasons):
                yield f"compare.{name}.vary: {key} has no effect on {base}, since {reasons[0]}"
    if comparison.seeds and not seeds_matter:
        yield f"compare.{name}.seeds: they have no effect, since none of its models trains or draws"
