"""Every script trains and scores rightly with no setting."""

import csv
import json
from contextlib import chdir
from pathlib import Path

import pytest
import tiny_models
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import build

from showtell.config.model import Text
from showtell.datasets.languages import language_of
from showtell.datasets.words import EOS, Vocabulary, as_sentence, join, tokenize
from showtell.io.files import digest, read_json, write_json
from showtell.metrics.scores import score
from showtell.metrics.tokens import plain_tokens, ptb_tokens
from showtell.planning.sources import forget_scans, scan
from showtell.stages import tokens

# Six words, what stands between words, and the script's comma and full stop. Where a script
# allows it, neighbouring words differ only by a vowel sign. Unspaced words share no character.
SCRIPTS = {
    "Devanagari": ("काला कील कुल दौड़ रहा रही", " ", ",", "।"),
    "Bengali": ("কুকুর কাকার দৌড়াচ্ছে লাল লীলা ঘাসে", " ", ",", "।"),
    "Sinhala": ("කොකා කොකී වතුරේ වතුරා ශ්\u200dරී රතු", " ", ",", "."),
    "Tamil": ("நாய் நோய் ஓடுகிறது புல் பல் சிவப்பு", " ", ",", "."),
    "Malayalam": ("നായ നീയ ഓടുന്നു അവന്\u200d പുല്ല് പല്ല്", " ", ",", "."),
    "Arabic": ("كَلْب كُلِب يجري في الحديقة أحمر", " ", "،", "؟"),
    "Persian": ("سگ\u200cها می\u200cدوند سگ در پارک قرمز", " ", "،", "."),
    "Hebrew": ("כֶּלֶב כָּלֵב ג׳ירפה צה״ל בית־ספר רץ", " ", ",", "."),
    "Ethiopic": ("ውሻ ይሮጣል ድመት ቀይ ሣር ላይ", " ", "፣", "።"),
    "Armenian": ("շունը վազում է կարմիր ո՞ւր խոտ", " ", "՝", "։"),
    "Georgian": ("ძაღლი გარბის წითელი ბალახი კატა ზის", " ", ",", "."),
    "Greek": ("σκύλος τρέχει στο κόκκινο γρασίδι οδός", " ", ",", ";"),
    "Cyrillic": ("чёрно-белая собака м'яч бежит по траве", " ", ",", "."),
    "Hangul": ("개가 달린다 빨간 잔디 위를 고양이", " ", ",", "."),
    "Vietnamese": ("chó chạy đỏ cỏ trên mèo", " ", ",", "."),
    "Yoruba": ("ọmọ́ ọmọ̀ sáré ajá ń pápá", " ", ",", "."),
    "Tibetan": ("ཁྱི ཁྱུ རྒྱུག དམར རྩྭ ཞིག", "་", "༔", "།"),
    "Han": ("小狗 奔跑 红色 草地 猫 天空", "", "，", "。"),
    "Kana": ("いぬ はしる あか くさ ねこ そら", "", "、", "。"),
    "Thai": ("สุนัข วิ่ง แดด หญ้า ปลี ฟู", "", ",", ""),
    "Khmer": ("ឆ្កែ រត់ ស្មៅ ខៀវ ដី ផ្ទះ", "", "៖", "។"),
    "Burmese": ("ခွေး ပြေး နီ မြက် ကြောင် သစ်", "", "၊", "။"),
}
ALL = ["bleu", "meteor", "rouge", "cider", "spice"]


@pytest.mark.parametrize("script", SCRIPTS)
@settings(max_examples=5)
@given(orders=st.lists(st.permutations(range(6)), min_size=2, max_size=3))
def test_a_copy_scores_one_other_words_nothing_and_words_come_back(script, orders):
    text, space, comma, stop = SCRIPTS[script]
    words = text.split()
    captions = [space.join(words[i] for i in order[:3]) for order in orders]
    others = [space.join(words[i] for i in order[3:]) for order in orders]
    punctuated = [
        f"{words[a]}{comma}{space}{words[b]}{space}{words[c]}{stop}" for a, b, c, *_ in orders
    ]
    references = [[caption] for caption in punctuated]
    for given_captions, expected in (captions, 1), (punctuated, 1), (others, 0):
        scores = score(given_captions, references, ALL)
        for image in scores.per_image(range(len(orders))):
            assert [image["Bleu_1"], image["ROUGE_L"]] == pytest.approx([expected] * 2, abs=1e-6)
        assert [*scores.unavailable] == ["meteor", "spice"]

    items = [
        {"name": f"{i}", "split": "train", "captions": group} for i, group in enumerate(references)
    ]
    write_json(Path("captions.json"), {"images": items})
    tokens.run("set", Text(min_count=1), "en", None, Path("captions.json"), Path("tokens.json"))
    corpus = read_json(Path("tokens.json"))
    for caption, (ids,), (reward_reference,) in zip(
        captions, corpus["captions"], corpus["references"].values(), strict=True
    ):
        learnt = Vocabulary(corpus["words"]).decode(id for id in ids if id != EOS)
        assert (join(learnt), learnt) == (caption, reward_reference.split())


@pytest.mark.parametrize("script", ["Devanagari", "Sinhala", "Ethiopic", "Armenian", "Georgian"])
def test_a_stated_language_leaves_no_punctuation_on_words(script):
    text, _, comma, stop = SCRIPTS[script]
    caption = text.replace(" ", f"{comma} ", 1).replace(" ", stop, 2) + stop
    assert list(tokenize([caption], "xx")) == [text.split()]


def test_a_caption_in_another_script_among_english_ones_keeps_its_words(java):
    captions = ["A sign says 出口 (exit).", "TNF-α in a cell", "කොකා වතුරේ සිටියි."]
    assert ptb_tokens(captions)[0] == "a sign says 出口 -lrb- exit -rrb-"  # as Stanford's gives it
    assert ptb_tokens(captions)[2] == plain_tokens(captions)[2] == "කොකා වතුරේ සිටියි"
    assert list(tokenize(captions))[2] == ["කොකා", "වතුරේ", "සිටියි"]


@pytest.mark.parametrize(
    "caption",
    [
        "Ein Hund spielt im Park mit einem Ball",
        "Un homme dont le chien court sur la plage",
        "Un perro corre a la playa con una pelota",
        "Seekor anjing sedang berlari di rumput",
        "Een hond rent op het gras",
        "İki köpek çimenlerde koşuyor",
        "一只狗在 iPhone 旁边",
    ],
)
def test_other_languages_are_told_from_english(caption):
    assert language_of([caption]) == "und"


@pytest.mark.parametrize(
    "captions",
    [
        [],
        ["red circle", "blue square"],
        ["A café", "A piñata"],
        ["The sign of El Pollo Loco in Los Angeles"],
        ["TNF-α and IL-1β staining of the liver, 5 µm"],
        ["A dog on the grass"] * 9 + ["एक कुत्ता घास पर दौड़ रहा है"],
    ],
)
def test_english_stays_english(captions):
    assert language_of(captions) == "en"


def test_real_english_is_english_in_every_run_of_five_captions(data):
    lines = (data / "flickr8k/Flickr8k.token.txt").read_text().splitlines()
    captions = [line.partition("\t")[2] for line in lines]
    assert {language_of(captions[i : i + 5]) for i in range(0, len(captions), 5)} == {"en"}


def test_english_abbreviations_are_not_looked_for_in_other_languages():
    assert list(tokenize(["Ein Hund im Park, İki dont"], "und")) == [
        ["ein", "hund", "im", "park", "iki", "dont"]
    ]


@pytest.mark.parametrize(("words", "stop"), [("ውሻ ይሮጣል", "።"), ("ཁྱི་རྒྱུག", "།"), ("สุนัข", "")])
def test_a_sentence_ends_as_its_script_does(words, stop):
    assert as_sentence(words) == words + stop


def test_metrics_that_know_only_english_step_aside_and_say_so(cli):
    tiny_models.write_clip("clip")
    Path("photos").mkdir()
    Image.new("RGB", (40, 40)).save("photos/a.jpg")
    write_json(Path("captions.json"), {"a.jpg": "कुत्ता दौड़ रहा है " * 20})  # past the judge's length
    write_json(Path("objects.json"), {"a.jpg": ["dog"]})
    files = ["--references", "captions.json", "--predictions", "captions.json"]
    evidence = ["--images", "photos", "--judge", "./clip", "--objects", "objects.json"]
    done = cli("score", *files, *evidence, "--metrics", *ALL, "clipscore", "chair", "--json")
    report = json.loads(done.out)
    aside = ["METEOR", "SPICE", "CLIPScore", "RefCLIPScore", "CHAIRs", "CHAIRi"]
    assert [key for key, value in report["metrics"].items() if value is None] == aside
    assert all("English only" in report["unavailable"][key] for key in aside)
    assert "not English" in done.err


def test_results_on_other_scripts_are_outdated_and_english_ones_are_not():
    """The releases recorded this digest of the captions, whatever their script."""
    for text, outdated in (
        ("A café with the sign 出口", False),
        ("कुत्ता दौड़ रहा है", True),
        ("Ein Hund", True),
    ):
        write_json(Path("captions.json"), {"a.jpg": text})
        forget_scans()
        found = scan("set", {"captions": "captions.json", "train_on": "other"}, [])["captions"]
        assert (found != digest([[["a.jpg", "a.jpg", "test", None, [text]]], 0])) == outdated


def test_hindi_trains_to_the_scores_of_the_same_captions_in_english(built, tmp_path, no_java):
    """With a Hindi word for each English one, the words' order and so their numbers stay."""
    folder = built.copy(tmp_path / "copy")
    with chdir(folder.path):
        with open("captions.csv", newline="") as file:
            head, *rows = csv.reader(file)
        english = sorted({word for words in tokenize(row[1] for row in rows) for word in words})
        letters = "कखगघचछजझटठडढतथदधनपफबभमयरलवशषसह"
        hindi = {word: f"{letters[i // 4]}{'ािीु'[i % 4]}ला" for i, word in enumerate(english)}
        for row, words in zip(rows, tokenize([row[1] for row in rows]), strict=True):
            row[1] = " ".join(hindi[word] for word in words) + "।"
        with open("hindi.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([head, *rows])
        folder.set(
            datasets={"hindi": {"base": "scenes", "captions": "hindi.csv"}},
            models={"tiny": {"scst": {"epochs": 1}}, "nearest": {"extractor": "tiny"}},
        )
        for dataset in ("scenes", "hindi"):
            build(dataset=dataset)
            build(dataset=dataset, model="nearest")
    theirs, ours = (folder.read(f"models/{name}_tiny/history.json") for name in ("scenes", "hindi"))
    for key in ("cider", "reward"):
        figures = [epoch[key] for epoch in ours if key in epoch]
        assert figures == pytest.approx([epoch[key] for epoch in theirs if key in epoch])
        assert max(figures) > 0
    for model in ("tiny", "nearest"):
        theirs, ours = (folder.read(f"reports/{name}_{model}.json") for name in ("scenes", "hindi"))
        assert ours["metrics"] == pytest.approx(theirs["metrics"])
        for row in folder.read(f"reports/hindi_{model}/predictions.json"):
            assert {*row["caption"].removesuffix("।").split()} <= {*hindi.values()}
