"""Words: tokenising captions, writing them back, and numbering them."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Literal

import numpy as np

from showtell.config.model import MAX_STEPS, Text
from showtell.datasets import marks
from showtell.datasets.languages import UNKNOWN, in_another_script, split_words
from showtell.errors import ShowtellError

SPECIALS = ("<unk>", "<pad>", "<bos>", "<eos>")  # in the M2 authors' order
UNK, PAD, BOS, EOS = range(len(SPECIALS))

# What a model's words are: lower-cased words alone; those and the marks between them; or whatever
# stands between the spaces of a `tokenized` data set.
Wording = Literal["words", "sentences", "tokens"]

# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_KANA_AND_HAN = "\u3005\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f\U00020000-\U0003134f"
_UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff{_KANA_AND_HAN}"
_PIECE = re.compile(f"[{_UNSPACED}]|[^{_UNSPACED}]+")
_NEEDLESS_SPACE = re.compile(f"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")
TIBETAN_GAP = re.compile("(?<=[\u0f40-\u0fbc]) (?=[\u0f40-\u0fbc])")
# Before English's endings, and after the elided words of French and Italian.
_SPLIT_AT_APOSTROPHE = re.compile(r" (?=(?:['’](?:s|re|m|ve|ll|d)|n['’]t)\b)|(?<=\w['’]) ")
SPLIT_CANNOT = re.compile(r"(?<=\b[Cc]an) (?=not\b)")
TSHEG = "\u0f0b"  # the dot between Tibetan syllables
# spaCy leaves punctuation on the words of many scripts, from Armenian to Ethiopic.
_POORLY_SPLIT = re.compile("[\u0530-\u0dff\u0f00-\u0fff\u10a0-\u10ff\u1200-\u139f]")
# spaCy's tokenizers for these need other packages; its multilingual rules and characters do not.
_MULTILINGUAL = {"zh", "ja", "th", "lo", "km", "my", "ko", "vi"}
_FULL_STOPS = {
    f"[{_KANA_AND_HAN}]": "。",
    "[\u0900-\u0a7f]": "।",  # Devanagari, Bengali and Gurmukhi
    "[\u0530-\u058f]": "։",  # Armenian
    "[\u0f00-\u0fff]": "།",  # Tibetan
    "[\u1200-\u139f]": "።",  # Ethiopic
    f"[{_UNSPACED}]": "",  # Thai has none, and its neighbours' differ
}


def tokenizer_name(language: str) -> str:
    if language == UNKNOWN:
        return "Unicode's letters, and unspaced scripts by character"
    if language in _MULTILINGUAL:
        return "spaCy's multilingual rules (xx), and unspaced scripts by character"
    return f"spaCy ({language})"


def tokenize(captions: Iterable[str], language: str = "en") -> Iterator[list[str]]:
    """Lower-cased words, without punctuation. Unspaced scripts go by character."""
    if language == UNKNOWN:
        yield from map(words_of_any_script, captions)
        return
    tokenizer = _spacy_tokenizer(language)
    for caption in captions:
        if language == "en" and in_another_script(caption):
            yield words_of_any_script(caption)
            continue
        text = " ".join(unicodedata.normalize("NFC", caption.lower()).split())
        words = [token.text for token in tokenizer(text) if not token.is_punct]
        if language != "en":
            words = [part for word in words for part in _split_further(word)]
        yield words if text.isascii() else [piece for word in words for piece in _segment(word)]


def wording_of(captions: Sequence[str], settings: Text, tokenized: bool = False) -> Wording:
    """For a model that is trained on these captions."""
    if tokenized:
        return "tokens"
    keep = settings.punctuation
    if keep == "auto":
        keep = marks.has_several_sentences(captions)
    return "sentences" if keep else "words"


def split(captions: Iterable[str], language: str, wording: Wording) -> Iterator[list[str]]:
    """Each caption as a model's words. `write` is the way back."""
    if wording == "tokens":
        return (caption.split() for caption in captions)
    if wording == "sentences":
        return _with_marks(captions, language)
    return tokenize(captions, language)


def _with_marks(captions: Iterable[str], language: str) -> Iterator[list[str]]:
    parted = [marks.split_at_marks(caption) for caption in captions]
    between = tokenize((text for parts in parted for text in parts[::2]), language)
    for parts in parted:
        words = next(between)
        for mark in parts[1::2]:
            if not marks.is_needless(mark, words):
                words.append(mark)
            words += next(between)
        yield [] if all(map(marks.is_mark, words)) else words


def words_of_any_script(caption: str) -> list[str]:
    return [piece for word in split_words(caption) for piece in _segment(word)]


def _spacy_tokenizer(language: str) -> Any:
    import spacy  # here, since decoding runs without it

    try:
        return spacy.blank("xx" if language in _MULTILINGUAL else language).tokenizer
    except ImportError:
        raise ShowtellError(
            f"language '{language}': spaCy has no tokenizer for it. "
            f"Give a code such as en, de, hi or zh, or {UNKNOWN} for any language."
        ) from None


def _split_further(word: str) -> list[str]:
    return split_words(word) if _POORLY_SPLIT.search(word) else [word]


def _segment(word: str) -> list[str]:
    pieces: list[str] = []
    for piece in _PIECE.findall(word):
        if pieces and unicodedata.category(piece[0]).startswith("M"):
            pieces[-1] += piece  # a vowel sign or tone mark stays on its letter
        elif not all(unicodedata.category(c).startswith("P") for c in piece):
            pieces.append(piece)
    return pieces


def has_unspaced(text: str) -> bool:
    return not text.isascii() and bool(re.search(f"[{_UNSPACED}]", text))


def join(words: Sequence[str]) -> str:
    """With what their script puts between words and marks: a space, nothing, or Tibetan's dot."""
    text = marks.close_up(" ".join(words))
    return TIBETAN_GAP.sub(TSHEG, _NEEDLESS_SPACE.sub("", text))


def write(words: Sequence[str], wording: Wording) -> str:
    if wording == "tokens":
        return " ".join(words)
    return _typeset(join(words)) if wording == "sentences" else join(words)


def _typeset(text: str) -> str:
    """With capitals, and with the words that the tokenizer split joined again."""
    return marks.capitalise(SPLIT_CANNOT.sub("", _SPLIT_AT_APOSTROPHE.sub("", text)))


def as_sentence(caption: str) -> str:
    """With capitals and a last full stop."""
    if not caption:
        return ""
    text = _typeset(marks.close_up(caption))
    if marks.ends_in_a_stop(text):
        return text
    stop = next((stop for script, stop in _FULL_STOPS.items() if re.search(script, text)), ".")
    return text + stop


class Vocabulary:
    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(dict.fromkeys(chain(SPECIALS, words)))
        self.ids = {word: i for i, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self.ids.get(word, UNK) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.words[i] for i in ids]


def fit(captions: Sequence[Sequence[str]], settings: Text) -> tuple[Vocabulary, int]:
    """The vocabulary and the longest caption that these training captions call for."""
    counts = Counter(chain.from_iterable(captions))
    least = settings.min_count
    if least == "auto":
        least = 1 + bisect_right([300, 5_000, 15_000, 100_000], len(captions))
    common = sorted((w for w in counts if counts[w] >= least), key=lambda w: (-counts[w], w))
    if not common:
        raise ShowtellError(
            f"no word occurs {least} times in the {len(captions)} training captions. "
            "Set the model's text.min_count to auto."
        )
    longest = settings.max_words
    if longest == "auto":
        lengths = [len(caption) for caption in captions]
        longest = min(int(np.quantile(lengths, 0.99, method="higher")), MAX_STEPS - 1)
    return Vocabulary(common[: settings.vocabulary]), longest
