"""What every group of settings has in common, and how its mistakes are worded."""

import reprlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from showtell.errors import suggest

T = TypeVar("T")

# Where a list is expected, a single value works too.
Several = Annotated[list[T], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]
Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Auto = Literal["auto"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def only(self, *keys: str) -> dict[str, Any]:
        """These settings as plain data, for a stage that reads no others."""
        return self.model_dump(mode="json", include=set(keys))


def sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for inner in get_args(annotation):
        yield from sections_in(inner)


def explain(error: ValidationError, kind: type[Section], place: str) -> list[str]:
    """One line for each wrong setting, with its dotted path."""
    causes: dict[str, list[str]] = {}
    for fault in error.errors():
        path = [place] if place else []
        sections = [kind]  # that the path may have led into
        keys: set[str] = set()
        for part in map(str, fault["loc"]):
            fields = {f.alias or n: f for s in sections for n, f in s.model_fields.items()}
            keys = set(fields)
            if part in fields:
                sections = list(sections_in(fields[part].annotation))
            # The other parts are pydantic's names for the branches of a union.
            if part in fields or (fault["type"] == "extra_forbidden" and part == fault["loc"][-1]):
                path.append(part)
        if fault["type"] == "extra_forbidden":
            cause = f"unknown setting; {suggest(path[-1], keys - {path[-1]})}"
        elif fault["type"].startswith("union_tag"):
            path.append("kind")
            kinds = [s.model_fields["kind"].default for s in sections]
            given = fault.get("ctx", {}).get("tag")
            cause = f"choose {' or '.join(kinds)}"
            if given:
                cause = f"no kind '{given}'; {cause}"
        elif fault["type"] in ("value_error", "missing"):
            cause = fault["msg"].removeprefix("Value error, ")
        else:
            cause = f"{fault['msg'].replace('Input', 'it', 1)}, not {reprlib.repr(fault['input'])}"
        causes.setdefault(".".join(path), []).append(cause)
    return [f"{path}: {'; or '.join(cause)}" for path, cause in causes.items()]
