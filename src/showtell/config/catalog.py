"""Presets and users' settings, merged and checked as a whole before anything runs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from showtell.config.comparison import Comparison, nested
from showtell.config.data import Dataset, Extractor
from showtell.config.idle import idle_settings
from showtell.config.layers import merge, read_settings
from showtell.config.model import Model
from showtell.config.section import Amount, Section, explain
from showtell.config.shared_file import has_users_rules, our_part, snakefile_here
from showtell.errors import ShowtellError, refuse, suggest

NAME = r"[a-z0-9][a-z0-9-]*"
USER_FILE = Path("config/config.yaml")
S = TypeVar("S", bound=Section)


class Top(Section):
    datasets: dict[str, Any] = {}
    """Data sets by name."""
    extractors: dict[str, Any] = {}
    """Extractors by name."""
    models: dict[str, Any] = {}
    """Models by name."""
    compare: dict[str, Any] = {}
    """Comparisons by name."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU where a job finds one."""
    save_seconds: Amount = 300
    """Time between saves of the training state within an epoch."""


KINDS: dict[str, type[Section]] = {
    "datasets": Dataset,
    "extractors": Extractor,
    "models": Model,
    "compare": Comparison,
}


class Catalog:
    """Every named data set, extractor, model and comparison."""

    def __init__(self, *overrides: Mapping[str, Any]) -> None:
        # A heading with nothing under it changes nothing.
        self.layers = [
            {key: value for key, value in layer.items() if value is not None}
            for layer in (_presets(), *overrides)
        ]
        self._unfolded: dict[str, str] = {}  # the data set of each fold
        self.user_layers = self.layers[1:]
        top: dict[str, Any] = {}
        for layer in self.layers:
            top = merge(top, layer)
        problems = []
        try:
            self.top = Top.model_validate(top)
        except ValidationError as error:
            problems = explain(error, Top, "")
        if all(isinstance(layer.get(kind, {}), Mapping) for layer in self.layers for kind in KINDS):
            problems += self._add_folds()
            problems += dict.fromkeys(self._problems())
        heading = "the settings have mistakes"
        refuse(heading, problems)
        refuse(heading, list(self._add_grids()))
        refuse(heading, list(idle_settings(self)))

    def _add_folds(self) -> list[str]:
        """Each of a data set's `folds:` becomes a data set. Returns what is wrong with them."""
        names = self.names("datasets")
        added = {}
        for name in names:
            with suppress(ShowtellError):  # it is told with the other mistakes
                for number, fold in enumerate(self.folds(name), 1):
                    added[fold] = {"base": name, "fold": number}
                    self._unfolded[fold] = name
        self.layers.append({"datasets": added})
        return [
            f"datasets.{fold}: the `folds:` of {name} need this name; choose another"
            for fold, name in self._unfolded.items()
            if fold in names
        ]

    def _add_grids(self) -> Iterator[str]:
        """Each point of a comparison's `vary:` becomes a model. Yields what is wrong with them."""
        added: dict[str, Any] = {}
        self.layers.append({"models": added})
        for name in self.names("compare"):
            comparison = self.comparison(name)
            place = f"compare.{name}.vary"
            unread = set(comparison.vary)
            for base in comparison.models:
                for model, point in comparison.points(base, self.model(base)).items():
                    if not point:  # it reads none of the varied settings
                        continue
                    unread -= point.keys()
                    added[model] = {"base": base} | nested(point)
                    for problem in self._problems_of("models", model):
                        cause = problem.removeprefix(f"models.{model}").lstrip(".: ")
                        yield f"{place}, for {base}: {cause}"
            yield from (f"{place}: none of its models reads {key}" for key in sorted(unread))

    @classmethod
    def here(cls, *overrides: Mapping[str, Any], snakefile: Path | None = None) -> "Catalog":
        """The working folder's settings, under those of the command line."""
        layers = [read_settings(USER_FILE) if USER_FILE.exists() else {}, *overrides]
        shared = has_users_rules(snakefile) or has_users_rules(snakefile_here())
        return cls(*(our_part(layer, Top.model_fields, shared) for layer in layers))

    def names(self, kind: str) -> list[str]:
        return list(dict.fromkeys(name for layer in self.layers for name in layer.get(kind, {})))

    def has_model(self, name: str) -> bool:
        return not {name, re.sub(r"-seed\d+$", "", name)}.isdisjoint(self.names("models"))

    def seeds(self) -> set[str]:
        """Those that the user's settings name anywhere, as in `seeds:` or `smol-seed1`."""
        found = set(re.findall(r"-seed(\d+)", str(self.user_layers)))
        for name in self.names("compare"):
            found.update(map(str, self.comparison(name).seeds))
        return found

    def dataset(self, name: str) -> Dataset:
        return self._build(Dataset, "datasets", name)

    def folds(self, name: str) -> list[str]:
        """The names of a data set's folds."""
        settings = self.dataset(name)
        if settings.fold or settings.train_on or not settings.folds:
            return []
        return [f"{name}-fold{number}" for number in range(1, settings.folds + 1)]

    def unfolded(self, name: str) -> str:
        """The data set that this one is a fold of; or itself."""
        return self._unfolded.get(name, name)

    def lineage(self, kind: str, name: str) -> list[str]:
        """An entry, its `base:`, that one's, and so on."""
        entries = [layer.get(kind, {}).get(name) for layer in self.layers]
        bases = [str(e["base"]) for e in entries if _is_mapping(e) and e.get("base", name) != name]
        if bases:
            return [name, *self.lineage(kind, bases[-1])]
        unseeded = re.sub(r"-seed\d+$", "", name)
        if kind == "models" and unseeded != name and name not in self.names(kind):
            return [name, *self.lineage(kind, unseeded)]
        return [name]

    def unlimited(self, name: str) -> str:
        """The data set that this one is a rehearsal of, by `base:` and `limit:`; or itself."""
        if name not in self.names("datasets") or not self.dataset(name).limit:
            return name
        lineage = self.lineage("datasets", name)
        return self.unlimited(lineage[1]) if len(lineage) > 1 else name

    def extractor(self, name: str) -> Extractor:
        return self._build(Extractor, "extractors", name)

    def model(self, name: str, dataset: str = "") -> Model:
        return self._build(Model, "models", name, dataset)

    def comparison(self, name: str) -> Comparison:
        if name not in self.names("compare"):
            raise ShowtellError(f"add `compare: {{{name}: {{models: [...]}}}}` to the settings")
        comparison = self._build(Comparison, "compare", name)
        return comparison.model_copy(update={"dataset": comparison.dataset or name})

    def _build(self, section: type[S], kind: str, name: str, dataset: str = "") -> S:
        try:
            return section.model_validate(self._entry(kind, name, dataset, ()))
        except ValidationError as error:
            raise ShowtellError("\n".join(explain(error, section, f"{kind}.{name}"))) from None

    def _entry(
        self, kind: str, name: str, dataset: str, derived: tuple[str, ...]
    ) -> dict[str, Any]:
        """An entry's own settings, laid over those of its base."""
        if name in derived:
            raise ShowtellError(f"{kind}.{name}: its `base:` leads back to itself")
        entries = [layer[kind][name] or {} for layer in self.layers if name in layer.get(kind, {})]
        if not entries:
            if kind == "models" and (seeded := re.fullmatch(r"(.+)-seed(\d+)", name)):
                return self._entry(kind, seeded[1], dataset, derived) | {"seed": seeded[2]}
            place = f"{kind}.{derived[-1]}.base: " if derived else ""
            raise ShowtellError(f"{place}no '{name}' in {kind}; {suggest(name, self.names(kind))}")
        if not all(isinstance(entry, Mapping) for entry in entries):
            raise ShowtellError(f"{kind}.{name}: expected `key: value` settings under it")
        bases = [str(entry["base"]) for entry in entries if entry.get("base", name) != name]
        merged = self._entry(kind, bases[-1], dataset, (*derived, name)) if bases else {}
        for entry in entries:
            general = {key: value for key, value in entry.items() if key != "base"}
            special = general.pop("per_dataset", {}) if kind == "models" else {}
            if not (isinstance(special, Mapping) and all(map(_is_mapping, special.values()))):
                raise ShowtellError(f"{kind}.{name}.per_dataset: expected settings by data set")
            merged = merge(merged, general)
            if special:
                whole = self.unfolded(dataset)
                for wider in dict.fromkeys([self.unlimited(whole), whole, dataset]):
                    merged = merge(merged, special.get(wider, {}))
        return merged

    def _problems(self) -> Iterator[str]:
        for kind in KINDS:
            for name in self.names(kind):
                # A fold would repeat its data set's mistakes.
                if not (kind == "datasets" and name in self._unfolded):
                    yield from self._problems_of(kind, name)

    def _problems_of(self, kind: str, name: str) -> Iterator[str]:
        if not re.fullmatch(NAME, str(name)):
            yield f"{kind}.{name}: names are lower-case letters, digits and hyphens"
        try:
            self._build(KINDS[kind], kind, name)
            for dataset in self._special_cases(name) if kind == "models" else ():
                self.model(name, dataset)
        except ShowtellError as error:
            yield from str(error).splitlines()
            return
        if kind == "compare":
            yield from self._lacking_folds(name)
        for key, target_kind, target in self._references(kind, name):
            known = self.names(target_kind)
            if not {target, re.sub(r"-seed\d+$", "", target)} & set(known):
                hint = suggest(target, known)
                if not key:  # a comparison's name stood for its data set
                    hint += " (or give it a `dataset:`)"
                yield f"{kind}.{name}{key}: no '{target}' in {target_kind}; {hint}"

    def _lacking_folds(self, comparison: str) -> Iterator[str]:
        settings = self.comparison(comparison)
        with suppress(ShowtellError):  # the data set's own mistakes are told for it
            if settings.folds and not self.folds(str(settings.dataset)):
                yield f"compare.{comparison}.folds: give datasets.{settings.dataset} `folds: 5`"

    def _special_cases(self, model: str) -> list[str]:
        entries = [layer.get("models", {}).get(model) or {} for layer in self.layers]
        return [dataset for entry in entries for dataset in entry.get("per_dataset", {})]

    def _references(self, kind: str, name: str) -> Iterator[tuple[str, str, str]]:
        """The other entries that this one names, as (key, their kind, their name)."""
        if kind == "datasets" and (training_dataset := self.dataset(name).train_on):
            yield ".train_on", "datasets", training_dataset
        if kind == "datasets":
            yield ".audit_extractor", "extractors", self.dataset(name).audit_extractor
        if kind == "compare":
            dataset = str(self.comparison(name).dataset)
            yield "" if dataset == name else ".dataset", "datasets", dataset
            yield from ((".models", "models", m) for m in self.comparison(name).models)
        if kind == "models":
            model = self.model(name)
            yield from ((".ensemble", "models", member) for member in model.ensemble)
            yield from ((".per_dataset", "datasets", d) for d in self._special_cases(name))
            if model.extractor:
                yield ".extractor", "extractors", model.extractor
            if constraints := model.decode.constraints:
                yield ".decode.constraints.detector", "extractors", constraints.detector


@cache
def _presets() -> dict[str, Any]:
    return read_settings(Path(__file__).with_name("presets.yaml"))


def _is_mapping(value: object) -> bool:
    return isinstance(value, Mapping)
