"""Dropping what programs leave around a caption: markers, reasoning, the prompt and markup."""

import re
from collections.abc import Callable

# Chat models write their markers between bars, and DeepSeek's bars are full-width.
_IN_BARS = r"<[|｜][\w▁]{1,40}[|｜]>"
_ENDS = (
    r"<[|｜]?(?:/s|/start|/?end|eos|pad|endseq|im_end|eo[tm]_id|/answer"
    r"|end[_▁]?of[_▁]?(?:text|turn|utterance|sentence|chunk))[|｜]?>"
    r"|\[(?:sep|pad|eos|end)\]|\bendseq\b"
)
_STARTS = (
    r"<(?:s|start|[sb]os|startseq|start_?of_?(?:text|turn)|answer)>"
    r"|\[(?:cls|[sb]os|start|/?inst)\]|\bstartseq\b"
)
_END = re.compile(_ENDS, re.IGNORECASE)
_MARKER = re.compile(f"{_ENDS}|{_STARTS}|{_IN_BARS}", re.IGNORECASE)
_LEADING_MARKERS = re.compile(f"(?:(?:{_MARKER.pattern}) ?)*+", re.IGNORECASE)
_BARE_MARKERS = re.compile(r"(?:start|[sb]os) (.*) (?:end|eos)")
# From the user's turn to where the model's begins.
_PROMPT = re.compile(
    r"(?:<[^<>]{1,40}> ?){0,3}(?:<\|)?(?:(?>(?:system\b.*?\b)?user\b)|\[inst\])"
    r".*?(?:\bassistant\b(?::|\|>)?|<start_of_turn>model|\[/inst\])",
    re.IGNORECASE,
)
_REASONING_START = re.compile(r"<think(?:ing)?>")
_REASONING_END = re.compile(r"</think(?:ing)?>")
_ENTITY = re.compile(r"\[/EN#\d+/\S+ ([^\[\]]*)\]")  # as in Flickr30k Entities


def without_markup(captions: list[str], note: Callable[[str], object]) -> list[str]:
    """One file's captions as plain text. `note` is told once of each kind that is dropped."""
    notes: dict[str, str] = {}

    # Only where every caption has them can ordinary words be taken for markers.
    if any(captions) and all(map(_PROMPT.match, filter(None, captions))):
        captions = [_PROMPT.sub("", text, count=1).strip() for text in captions]
        notes["prompt"] = "the prompt in front of each answer is dropped"
    if len(captions) > 1 and all(map(_BARE_MARKERS.fullmatch, captions)):
        notes["markers"] = _markers_note(captions[0].split()[0])
        captions = [_BARE_MARKERS.sub(r"\1", text) for text in captions]

    # The patterns are slow, and this test spares most captions.
    plain = [
        _plain(text, notes) if "<" in text or "[" in text or "seq" in text.lower() else text
        for text in captions
    ]
    for text in notes.values():
        note(text)
    return plain


def _plain(text: str, notes: dict[str, str]) -> str:
    if _ENTITY.search(text):
        text = _ENTITY.sub(r"\1", text)
        notes["entities"] = "the [/EN#…] markup around phrases is dropped"
    if _REASONING_START.search(text) or _REASONING_END.search(text):
        # The opening tag may have been in the prompt, and the closing one may never have come.
        text = _REASONING_START.split(_REASONING_END.split(text)[-1])[0].strip()
        notes["reasoning"] = "the reasoning between <think> and </think> is dropped"
    if marker := _MARKER.search(text):
        notes.setdefault("markers", _markers_note(marker[0]))
        # Some models begin with an end marker: BART writes </s><s>, and T5 writes <pad>.
        text, *after = _END.split(_LEADING_MARKERS.sub("", text, count=1))
        if any(character.isalnum() for character in _MARKER.sub("", "".join(after))):
            notes["after the end"] = "the text after an end marker is dropped"
        text = " ".join(_MARKER.sub(" ", text).split())
    return text


def _markers_note(example: str) -> str:
    return f"start and end markers, such as {example}, are dropped"
