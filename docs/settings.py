"""Rewrites the reference in settings.md from the typed settings: python docs/settings.py"""

import json
from collections.abc import Iterator
from pathlib import Path

from showtell.config.catalog import KINDS, Top
from showtell.config.section import Section, sections_in

PAGE = Path(__file__).with_suffix(".md")
HEADING = "## Reference\n"


def rows(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        key, inner = prefix + (field.alias or name), list(sections_in(field.annotation))
        plain = not (inner or field.is_required() or field.default in (None, "", [], {}))
        default = f"`{json.dumps(field.default).replace(chr(34), '')}`" if plain else ""
        yield f"| `{key}` | {default} | {field.description} |"
        for kind in inner:
            yield from rows(kind, f"{key}.NAME." if name == "downloads" else f"{key}.")


def page() -> str:
    parts = [PAGE.read_text(encoding="utf-8").partition(HEADING)[0] + HEADING]
    for title, section in {
        "Top level": Top,
        **{f"`{k}.NAME`": s for k, s in KINDS.items()},
    }.items():
        parts += [
            f"### {title}\n",
            "| Key | Default | Meaning |\n|---|---|---|",
            *rows(section),
            "",
        ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
