import pytest

from showtell import ShowtellError
from showtell.config.model import Text
from showtell.datasets.words import SPECIALS, UNK, fit, join, tokenize


@pytest.mark.parametrize(
    ("language", "caption", "words", "written"),
    [
        ("en", "A dog's  ball,\nin the PARK!", "a dog 's ball in the park", None),
        ("fr", "L'e\u0301te\u0301 à Paris 🐕", "l' été à paris 🐕", None),
        ("hi", "एक कुत्ता दौड़ रहा है।", "एक कुत्ता दौड़ रहा है", None),
        ("zh", "一只狗在iPhone旁边，跑。", "一 只 狗 在 iphone 旁 边 跑", "一只狗在iphone旁边跑"),
        ("ja", "犬が走る", "犬 が 走 る", "犬が走る"),
        ("th", "สุนัขวิ่ง", "สุ นั ข วิ่ ง", "สุนัขวิ่ง"),
        ("ko", "개가 달린다.", "개가 달린다", None),
    ],
)
def test_captions_become_words_and_are_written_back(language, caption, words, written):
    (found,) = tokenize([caption], language)
    assert found == words.split()
    assert join(found) == (written or words)


def test_an_unknown_language_is_refused():
    with pytest.raises(ShowtellError, match="language 'klingon'"):
        list(tokenize(["x"], "klingon"))


def test_the_vocabulary_keeps_common_words_in_a_fixed_order():
    captions = [["b", "a", "c"], ["a", "b", "d"], ["a"]]
    vocabulary, _ = fit(captions, Text(min_count=2))
    assert vocabulary.words == [*SPECIALS, "a", "b"]
    assert vocabulary.encode(["b", "c"]) == [5, UNK]
    assert fit(captions, Text(min_count=1, vocabulary=1))[0].words == [*SPECIALS, "a"]
    with pytest.raises(ShowtellError, match="no word occurs 5 times"):
        fit(captions, Text())


def test_automatic_settings_follow_the_data():
    auto = Text(min_count="auto", max_words="auto")
    few, longest = fit([["a"] * 8] * 199 + [["rare"] + ["a"] * 90], auto)
    assert (longest, "rare" in few.ids) == (8, True)
    assert "rare" not in fit([["a"]] * 20_000 + [["rare"]] * 3, auto)[0].ids
