"""A matplotlib figure as a file's bytes, the same each time."""

import io
import warnings
from typing import Any

# Journals refuse Type 3 fonts.
_SETTINGS = {"pdf.fonttype": 42, "svg.hashsalt": "showtell"}


def as_bytes(figure: Any, format: str, comment: str = "", **options: Any) -> bytes:
    from matplotlib import rc_context

    metadata = {
        "png": {"Comment": comment},
        "pdf": {"Subject": comment, "CreationDate": None},
        "svg": {"Description": comment, "Date": None},
    }[format]
    buffer = io.BytesIO()
    with warnings.catch_warnings(), rc_context(_SETTINGS):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # scripts the font lacks
        figure.savefig(buffer, format=format, metadata=metadata, **options)
    return buffer.getvalue()
