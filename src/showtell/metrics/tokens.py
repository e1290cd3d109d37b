"""The tokens that metrics compare: Stanford's PTB tokenizer, or a close imitation without Java."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from showtell.datasets.languages import in_another_script
from showtell.datasets.marks import is_mark
from showtell.datasets.words import Wording, tokenize, tokenizer_name, words_of_any_script
from showtell.metrics.java import JavaError, jar, java_version, one_line_each

# pycocoevalcap's list. It spells brackets in capitals, so `-lrb-` survives it.
_PUNCTUATION = {"''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"}
_BRACKETS = dict(zip("()[]{}", ("-lrb-", "-rrb-", "-lsb-", "-rsb-", "-lcb-", "-rcb-"), strict=True))
_OPEN_TAG = re.compile(r"<(?!/?\w+>)")  # the tokenizer would read on into the next caption
_CLITIC = r"(?:n't|'(?:s|m|d|re|ve|ll))\b"
_TOKEN = re.compile(
    rf"(?:[a-z]\.){{2,}}|(?:st|mr|mrs|ms|dr|etc)\.|can(?=not\b)|\w+?(?=n't\b)|{_CLITIC}"
    rf"|\d+(?:[.,:]\d+)+(?:-\w+)*|(?:[dol]'(?=\w\w))?\w+(?:[-/]\w+)*|[?!]{{2,}}|[^\s\"]"
)
AS_GIVEN = "none: split at spaces"  # the tokenizer's name, for texts that are `tokenized`
_TYPOGRAPHY = str.maketrans("‘’“”–—…", "''\"\"--.")


class Tokenised(NamedTuple):
    texts: Sequence[str]
    tokenizer: str  # its name, for the report
    warnings: Sequence[str] = ()
    java_failure: str = ""


def tokenise_for_scoring(texts: Sequence[str], language: str, tokenized: bool) -> Tokenised:
    if tokenized:  # a metric that needs Java finds out by itself whether there is any
        return Tokenised(plain_tokens(texts, tokenized=True), AS_GIVEN)
    if language != "en":
        return Tokenised(plain_tokens(texts, language), tokenizer_name(language))
    warnings = []
    if foreign := sum(map(in_another_script, texts)):
        warnings.append(
            f"Some captions or references are not English ({foreign} of {len(texts)}). Metrics "
            "that know only English make little of them."
        )
    try:
        java_version()
        return Tokenised(ptb_tokens(texts), "PTB", warnings)
    except JavaError as error:
        warnings.append(
            f"Tokenised without Java, so scores may differ slightly from published ones. {error}"
        )
        return Tokenised(plain_tokens(texts), "approximate PTB, without Java", warnings, str(error))


def ptb_tokens(captions: Sequence[str]) -> list[str]:
    lines = [_OPEN_TAG.sub("< ", " ".join(caption.split())) for caption in captions]
    command = ["-cp", jar("tokenizer/stanford-corenlp-3.4.1.jar")]
    command += ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    answers = one_line_each("tokenising", command, lines, 60 + len(lines) / 1000)
    # Stanford's tokenizer drops the vowel signs of many scripts, and the letters of some.
    return [
        " ".join(words_of_any_script(caption))
        if in_another_script(caption)
        else _without_punctuation(answer.rstrip().split(" "))
        for caption, answer in zip(captions, answers, strict=True)
    ]


def plain_tokens(
    captions: Iterable[str], language: str = "en", tokenized: bool = False
) -> list[str]:
    """Without Java. For languages other than English, these are the words that training has."""
    if tokenized:
        return [" ".join(caption.split()) for caption in captions]
    if language != "en":
        return [" ".join(words) for words in tokenize(captions, language)]
    return [_imitate_ptb(caption) for caption in captions]


def grouped_tokens(
    groups: Sequence[Sequence[str]], language: str, tokenized: bool = False
) -> list[list[str]]:
    """`plain_tokens` of each image's captions."""
    captions = (caption for group in groups for caption in group)
    stream = iter(plain_tokens(captions, language, tokenized))
    return [list(islice(stream, len(group))) for group in groups]


def as_scored(words: Sequence[str], language: str, wording: Wording) -> Sequence[str]:
    """A model's words as the metrics will have them, for rewards, validation and the consensus."""
    if wording != "sentences":
        return words
    text = " ".join(words).replace(" - ", "-")
    if language != "en":
        return [word for word in text.split() if not is_mark(word)]
    found = (_BRACKETS.get(word, word) for word in text.replace(" / ", "/").split())
    return [word for word in found if word == "%" or not is_mark(word)]


def _imitate_ptb(caption: str) -> str:
    if in_another_script(caption):
        return " ".join(words_of_any_script(caption))
    words = _TOKEN.findall(caption.lower().translate(_TYPOGRAPHY))
    return _without_punctuation(_BRACKETS.get(word, word) for word in words)


def _without_punctuation(words: Iterable[str]) -> str:
    return " ".join(word for word in words if word not in _PUNCTUATION)
