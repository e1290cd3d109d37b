"""Self-contained pages. Templates escape all that they are given."""

import base64
import io
import re
from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from PIL import Image

from showtell.config.metrics import COLUMNS
from showtell.errors import counted
from showtell.figures.labels import by_importance, label, scaled
from showtell.io.files import write_bytes


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def picture(image: Image.Image, format: str = "jpeg") -> str:
    buffer = io.BytesIO()
    image.save(buffer, format, quality=80, optimize=True)
    return data_url(f"image/{format}", buffer.getvalue())


def _with_code(message: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"


def render(template: str, out: Path, **values: object) -> None:
    write_bytes(out, filled(template, **values).encode())


def filled(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "label": label,
        "score": scaled,
        "share": _share,
        "by_importance": by_importance,
        "with_code": _with_code,
    }
    environment.tests["lower_is_better"] = lambda key: COLUMNS[key].lower_is_better
    return environment.get_template(template).render(values, now=datetime.now(UTC))
