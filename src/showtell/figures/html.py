"""Self-contained pages. Templates escape all that they are given."""

import base64
import io
import re
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from PIL import Image

from showtell.figures.labels import by_importance, label, scaled
from showtell.io.files import write_bytes


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def picture(image: Image.Image, format: str = "jpeg") -> str:
    image.save(buffer := io.BytesIO(), format, quality=80, optimize=True)
    return data_url(f"image/{format}", buffer.getvalue())


def _with_code(message: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def render(template: str, out: Path, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"label": label, "score": scaled, "by_importance": by_importance}
    environment.filters["with_code"] = _with_code
    environment.filters["share"] = lambda value: "–" if value is None else f"{value:.1%}"
    write_bytes(out, environment.get_template(template).render(values).encode())
