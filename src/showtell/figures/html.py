"""Self-contained pages. Templates escape all that they are given."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image

from showtell.io.files import write_bytes

LABELS = {f"Bleu_{n}": f"BLEU-{n}" for n in range(1, 5)} | {
    "ROUGE_L": "ROUGE-L",
    "log_prob": "log-probability",
}


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def picture(image: Image.Image, format: str = "jpeg") -> str:
    image.save(buffer := io.BytesIO(), format, quality=80, optimize=True)
    return data_url(f"image/{format}", buffer.getvalue())


def render(template: str, out: Path, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["label"] = lambda name: LABELS.get(name, name)
    environment.filters["score"] = lambda value: "–" if value is None else f"{value:.3f}"
    environment.filters["share"] = lambda value: "–" if value is None else f"{value:.1%}"
    write_bytes(out, environment.get_template(template).render(values).encode())
