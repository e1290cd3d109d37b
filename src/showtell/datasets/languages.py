"""Telling English captions from others, and finding the words of any script."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import regex

UNKNOWN = "und"  # ISO 639's code for an undetermined language
# Raise it when captions that are not English get other words. It outdates only their results.
WORDS_REVISION = 2
MOST_EXAMINED = 2000  # captions, spread evenly over a data set

# The commonest short words of captions. Those that English shares with other languages in
# Latin letters, such as "in", "die" and "van", count for English or for neither.
_ENGLISH = frozenset("a the of with and on is are at to".split())
_NOT_ENGLISH = frozenset(
    " ".join(
        [
            "der das dem ein eine einem einen einer und mit auf im ist",  # German
            "een het op voor staat",  # Dutch
            "en ett et och og med av som er",  # Scandinavian
            "le la les un une des du de dans sur avec est",  # French
            "el los las una con del y por que",  # Spanish
            "um uma com em na da nas dos",  # Portuguese
            "il di che della nel sul su uno",  # Italian
            "yang dan dengan sedang seorang sebuah seekor",  # Indonesian and Malay
            "ang ng sa mga isang",  # Filipino
            "wa ya kwa katika",  # Swahili
            "bir ve ile",  # Turkish
            "ja se je ze si pe cu",  # Finnish, Slavic languages and Romanian
        ]
    ).split()
)
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_LATIN = regex.compile(r"\p{Latin}")
_NOT_LATIN = regex.compile(r"[\p{L}\p{M}--\p{Latin}\p{Common}\p{Inherited}]", regex.V1)
_WORD = regex.compile(
    r"""
    (?&letters) (?: (?&link) (?&letters) )*
    | (?![|]) \p{S} \p{M}*                  # a symbol or emoji; | is often typed for the danda
    (?(DEFINE)
        # Joiners shape the letters of Sinhala, Malayalam, Persian and Mongolian.
        (?<letters> [\p{L}\p{M}\p{N}] [\p{L}\p{M}\p{N}\u200c\u200d\u180e]* )
        (?<link>
            [-'’·]
            | [\u05be\u05f3\u05f4]          # Hebrew's hyphen and its marks of abbreviation
            | (?<=\p{Hebrew}) "
            | [\u055b\u055c\u055e]          # Armenian's marks of tone, which stand inside a word
            | (?<=\d) [.,:] (?=\d)
        )
    )
    """,
    regex.VERBOSE,
)
_INVISIBLE = regex.compile(r"[\u00ad\u2060\ufeff\p{Bidi_Control}]")


def language_of(captions: Sequence[str], stated: str = "en") -> str:
    """English is only the default. Captions that are clearly not English are `UNKNOWN`."""
    if stated != "en":
        return stated
    examined = captions[:: 1 + len(captions) // MOST_EXAMINED]
    words = _LETTERS.findall(" ".join(examined).lower())
    english = sum(word in _ENGLISH for word in words)
    foreign = sum(word in _NOT_ENGLISH or not word.isascii() for word in words)
    # Names, loan words and Greek symbols are foreign too, but few beside English's short words.
    if foreign > 2 * english and foreign >= len(words) / 5:
        return UNKNOWN
    if sum(map(in_another_script, examined)) > len(examined) / 2:
        return UNKNOWN
    return "en"


def training_language(images: Sequence[Mapping[str, Any]], stated: str) -> str:
    """That of a data set's training captions."""
    captions = [text for item in images if item["split"] == "train" for text in item["captions"]]
    return language_of(captions, stated)


def in_another_script(text: str) -> bool:
    """Whether more than a third of its letters are not Latin."""
    return not text.isascii() and 2 * len(_NOT_LATIN.findall(text)) > len(_LATIN.findall(text))


def split_words(text: str) -> list[str]:
    """Lower-cased runs of letters with their vowel signs, by Unicode's properties alone."""
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    text = text.replace("İ", "i").lower()  # lower() would give it a second dot
    return [match[0] for match in _WORD.finditer(text)]
