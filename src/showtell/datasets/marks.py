"""Punctuation marks: finding them in a text, and putting them back between words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import regex

from showtell.datasets.languages import MOST_EXAMINED

SEVERAL_SENTENCES = 0.25  # the share of a set's texts from which its marks are kept

# Unicode leaves out Tibetan's full stop, and counts Burmese's comma.
_ENDS_SENTENCE = r"[\p{Sentence_Terminal}\u0f0d--\u104a]"
_ENDS_CLAUSE = r"\p{Terminal_Punctuation}"  # stops, commas and colons of any script
_OPENS = r"[\p{Open_Punctuation}¿¡--\p{Quotation_Mark}]"
_CLOSES = r"[\p{Close_Punctuation}%--\p{Quotation_Mark}]"
_JOINS = r"[/\-]"
_WIDE = r"[\p{P}&&[\p{East_Asian_Width=F}\p{East_Asian_Width=W}]]"  # these bring their own space
_INSIDE_A_WORD = r"""
    \. [\d\p{Ll}]                                   # 3.5, example.org
    | (?<= \d ) [,:] \d                             # 1,000 and 9:30
    | (?<= \b \p{LC} ) \. \p{LC} \.                 # the first stop of U.S.
    | (?<= \b \p{LC} \. \p{LC} ) \.                 # and its last
    | (?<= \b (?: [Mm]rs? | [Mm][st] | [Dd]r | [Ss]t | vs | [Ff]ig | approx ) ) \.
"""
_FLAGS = regex.V1 | regex.VERBOSE
_MARK_IN_TEXT = regex.compile(
    rf"""
    (?! {_INSIDE_A_WORD} )
    ( {_ENDS_CLAUSE} | {_OPENS} | {_CLOSES} | (?<= [\w] ) {_JOINS} (?= \w ) )
    """,
    _FLAGS,
)
_SENTENCE_BREAK = regex.compile(
    rf"\w\w \)? \s? (?! {_INSIDE_A_WORD} ) {_ENDS_SENTENCE} \W* \w", _FLAGS
)
_MARK = regex.compile(f"{_ENDS_CLAUSE} | {_OPENS} | {_CLOSES} | {_JOINS}", _FLAGS)
_CLAUSE_END = regex.compile(_ENDS_CLAUSE)
_FINAL_STOP = regex.compile(rf"{_ENDS_SENTENCE} {_CLOSES}* $", _FLAGS)
_SPACE_AT_A_MARK = regex.compile(
    rf"""
    [ ] (?= (?: {_ENDS_CLAUSE} | {_CLOSES} | {_JOINS} | {_WIDE} ) (?! \S ) )
    | (?<= (?<! \S ) (?: {_OPENS} | {_JOINS} | {_WIDE} ) ) [ ]
    """,
    _FLAGS,
)
_FIRST_LETTER = regex.compile(
    rf"(?<= (?: ^ | (?! {_INSIDE_A_WORD} ) {_ENDS_SENTENCE} {_CLOSES}* [ ] ) {_OPENS}* ) \p{{Ll}}",
    _FLAGS,
)
_INNER_WORD = regex.compile(r"(?<=[\w,(/\-] ?)\b\w+")  # one that begins no sentence


def has_several_sentences(texts: Sequence[str]) -> bool:
    """Whether many of a set's texts have more than one."""
    examined = texts[:: 1 + len(texts) // MOST_EXAMINED]
    several = sum(bool(_SENTENCE_BREAK.search(text)) for text in examined)
    return several > 0 and several >= SEVERAL_SENTENCES * len(examined)


def split_at_marks(text: str) -> list[str]:
    """Text, a mark, text, and so on. Quotation marks and dashes stay in the text."""
    return _MARK_IN_TEXT.split(text)


def is_mark(word: str) -> bool:
    return bool(_MARK.fullmatch(word))


def is_needless(mark: str, before: Sequence[str]) -> bool:
    """A stop or comma with no words before it, or straight after another, as in "..."."""
    return bool(_CLAUSE_END.fullmatch(mark) and (not before or _CLAUSE_END.fullmatch(before[-1])))


def ends_in_a_stop(text: str) -> bool:
    return bool(_FINAL_STOP.search(text))


def close_up(text: str) -> str:
    """Take out the spaces that do not belong beside marks which stand alone."""
    return _SPACE_AT_A_MARK.sub("", text)


def usual_capitals(texts: Iterable[str], words: Iterable[str]) -> dict[str, str]:
    """Those of the `words` that mostly have capitals inside a sentence, such as CT, with them."""
    spellings = defaultdict[str, Counter[str]](Counter)
    for text in texts:
        for spelling in _INNER_WORD.findall(text):
            spellings[spelling.lower()][spelling] += 1
    usual = {word: spellings[word].most_common(1)[0][0] for word in words if word in spellings}
    return {word: spelling for word, spelling in usual.items() if spelling != word}


def capitalise(text: str) -> str:
    """The first letter of each sentence."""
    return _FIRST_LETTER.sub(lambda letter: letter[0].title(), text)
