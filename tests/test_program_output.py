"""What models and scripts write in place of plain captions, through `check` and `score`."""

import gzip
import io
import random
import tarfile
import zipfile
from base64 import b64encode

import pytest
from test_caption_files import conversation, delimited, workbook
from test_real_shapes import (  # noqa: F401
    LISTS,
    NAMES,
    ONE_EACH,
    PLAIN,
    PREDICTIONS,
    REFERENCES,
    SAID,
    SIX,
    THREE,
    TRUTHS,
    check,
    dumped,
    figures,
    objects,
    photo,
    refusal,
    renamed,
    score,
    table,
    write,
)

from showtell.datasets.markers import without_markup

# ruff: noqa: F811

WRAPPED = {
    "Qwen's end": ("{}<|im_end|>\n<|endoftext|>", "such as <|im_end|>"),
    "Llama's end": ("{}<|eot_id|>", "such as <|eot_id|>"),
    "Gemma's end": ("{}<end_of_turn>", "such as <end_of_turn>"),
    "DeepSeek's end": ("{}<｜end▁of▁sentence｜>", "markers"),
    "an end marker in front": ("</s><s>{}</s><pad><pad>", "such as </s>"),
    "text after the end": ("<start> {} <end> water water <end> a a", "after an end marker"),
    "reasoning": ("<think>The user wants\none line.</think>\n{}", "reasoning"),
    "reasoning that the prompt opened": ("One line.</think><answer>{}</answer>", "reasoning"),
    "Qwen's prompt": (
        "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\nDescribe it."
        "<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>",
        "prompt",
    ),
    "the same without its markers": (
        "system\nYou are a helpful assistant.\nuser\nDescribe it.\nassistant\n{}",
        "prompt",
    ),
    "Llama's prompt": (
        "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nDescribe it.<|eot_id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
        "prompt",
    ),
    "Gemma's prompt": (
        "<bos><start_of_turn>user\nDescribe it.<end_of_turn>\n<start_of_turn>model\n{}",
        "prompt",
    ),
    "LLaVA's prompt": ("USER: <image>\nDescribe it. ASSISTANT: {}", "prompt"),
    "Mistral's prompt": ("<s>[INST] Describe it. [/INST] {}</s>", "prompt"),
    "a pipeline's list": ("[{{'generated_text': '{}'}}]", ""),
    "a batch of them": ("[[{{'input_text': 'Describe it', 'generated_text': '{}'}}]]", ""),
    "an object with a score": ('[{{"caption": "{}", "conf": 0.91}}]', ""),
    "Florence's object": ("{{'<CAPTION>': '{}'}}", ""),
    "an object with the truth": ("{{'reference': 'a dog', 'prediction': '{}'}}", ""),
    "a tuple with a score": ("('{}', -3.5)", ""),
}


@pytest.mark.parametrize("case", WRAPPED)
def test_only_the_caption_is_scored(score, case):
    pattern, note = WRAPPED[case]
    result = score(REFERENCES, table("image,caption", NAMES, map(pattern.format, SAID)))
    assert figures(result) == PLAIN
    assert note in result.err


def test_any_mix_of_markers_leaves_the_caption_and_plain_captions_stay():
    chance = random.Random(0)
    words = ["a", "user", "assistant", "end", "<unk>", "<b>", "[1]", "3<5", "sequins", "é", "狗"]
    starts = ["", "<s>", "<start> ", "[CLS] ", "startseq ", "<think>so, <end></think> "]
    ends = ["</s>", " <end>", " [SEP]", " endseq", "<|im_end|>", "<|eot_id|>", "<end_of_turn>"]
    plain = [" ".join(chance.choices(words, k=chance.randint(1, 6))) for _ in range(300)]
    notes = []
    assert without_markup(plain, notes.append) == plain
    assert notes == []
    wrapped = [
        chance.choice(starts) + text + chance.choice(ends) + chance.choice(["", " a a", " <pad>"])
        for text in plain
    ]
    assert without_markup(wrapped, notes.append) == plain


def test_reasoning_that_was_cut_off_is_no_caption():
    assert without_markup(["<think>The user wants a"], print) == [""]


@pytest.mark.parametrize(
    "cell",
    [
        "[{'caption': 'a dog', 'score': tensor(0.5)}]",
        "[{'generated_text': 'a do",
        "{'de': 'ein Hund', 'en': 'a dog'}",
    ],
)
def test_a_printed_object_without_one_clear_caption_is_shown(check, cell):
    error = refusal(check(table("image,caption", NAMES[:1], [cell])))
    assert f"line 2: cannot tell which text is the caption in the printed object {cell}" in error


def in_parts(name, caption):
    asked = [{"type": "image", "image": name}, {"type": "text", "text": "Describe this photo."}]
    answer = [{"type": "text", "text": caption}]
    return {"messages": objects("role,content", ["user", "assistant"], [asked, answer])}


def many_turns(name, caption):
    item = conversation(name, caption)
    item["conversations"] += objects("from,value", ["human", "gpt"], ["Is it night?", "No"])
    return item


PARTS = [objects("label,description", ["edge", "spot"], ["a thin edge", "a pale spot"])] * 3
PROMPTS = ["Describe this photo.", "What is shown?", "Give a short caption."]
BRACKETED = ["(left) a dog", "[1] a cat", '("Stop" on a sign)']
CHINESE = [("a.jpg", "一只狗在草地上跑"), ("a.jpg", "小狗在追一个球"), ("a.jpg", "草地上有一只狗")]
READ = {
    "tuples": (table("image,caption", NAMES, map(tuple, LISTS.values())), SIX, ""),
    "captions in brackets": (
        table("image,caption", NAMES, BRACKETED),
        [*zip(NAMES, BRACKETED, strict=True)],
        "",
    ),
    "lists of words": (objects("image,caption", NAMES, map(str.split, TRUTHS)), THREE, "words"),
    "printed lists of words": (table("image,tokens", NAMES, map(str.split, TRUTHS)), THREE, ""),
    "lists of lists of words": (
        table("image,caption", NAMES, [[*map(str.split, texts)] for texts in LISTS.values()]),
        SIX,
        "",
    ),
    "Chinese words": ({"a.jpg": ["一只", "狗", "在", "跑"]}, [("a.jpg", "一只 狗 在 跑")], "words"),
    "Chinese captions": ({"a.jpg": [text for _, text in CHINESE]}, CHINESE, ""),
    "captions of one word": (
        [{"image": "a.jpg", "captions": ["dog", "puppy", "pet"]}],
        [("a.jpg", "dog"), ("a.jpg", "puppy"), ("a.jpg", "pet")],
        "",
    ),
    "entities": (
        "a.jpg\t[/EN#1/people A man] holds [/EN#22/other/scene a kite] .\n",
        [("a.jpg", "A man holds a kite .")],
        "markup",
    ),
    "texts about objects": (
        objects("image,summary,objects", NAMES, TRUTHS, PARTS),
        THREE,
        "not from 'objects.description'",
    ),
    "one prompt": (objects("image,text,answer", NAMES, ["A photo of"] * 3, TRUTHS), THREE, ""),
    "several prompts": (objects("image,text,answer", NAMES, PROMPTS, TRUTHS), THREE, ""),
    "one caption for all": (
        objects("image,caption,label", NAMES, ["a dog"] * 3, TRUTHS),
        [(name, "a dog") for name in NAMES],
        "",
    ),
    "many turns": ([many_turns(*record) for record in THREE], THREE, ""),
    "turns in parts": ([in_parts(*record) for record in THREE], THREE, ""),
    "photos in base64": (
        table("index,image,answer", "012", [b64encode(photo() * 3).decode()] * 3, TRUTHS),
        renamed("012"),
        "the photos inside the file, in 'image', are not read",
    ),
    "a list for each class": (
        {n[:-4]: [{"filename": n, "raw": a, "raw_1": b}] for n, (a, b) in LISTS.items()},
        SIX,
        "",
    ),
}


@pytest.mark.parametrize("case", READ)
def test_the_captions_are_told_from_what_is_around_them(check, case):
    content, expected, note = READ[case]
    result = check(content)
    assert dumped(result) == expected
    assert note in result.err


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("captions.csv", REFERENCES)
    return buffer.getvalue()


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("captions.csv"))
    return buffer.getvalue()


REFUSED = {
    "views under `image`": (
        table("uid,image,findings", "123", ["Front-view"] * 3, TRUTHS),
        "'image' holds only 'Front-view', so the images may be named in 'uid'",
    ),
    "a bad byte": (
        "image,caption\na.jpg,un café\nb.jpg,एक पतंग्\n".encode() + b"c.jpg,a \xff here\n",
        "file, line 4: this is not text",
    ),
    "zip": (zipped(), "this is an archive. Unpack it"),
    "tar": (tarred(), "this is an archive. Unpack it"),
    "tar.gz": (gzip.compress(tarred()), "this is an archive. Unpack it"),
    "no names": ("\n".join(TRUTHS), "paste names.txt captions.txt"),
    "a list for each language": (
        {"en": objects("image,text", NAMES, TRUTHS), "de": objects("image,text", NAMES, SAID)},
        "the lists en, de fit equally",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_cause(check, case):
    content, cause = REFUSED[case]
    assert cause in refusal(check(content))


@pytest.mark.parametrize(
    ("text", "captions"),
    [
        (
            "**Subject:**\n\nA heron, seen from\nthe bank.\n\n## Light\nIt is grey.\n",
            ["Subject: A heron, seen from the bank. Light It is grey."],
        ),
        ("A heron. It waits.\n\nThe sky is grey.\n", ["A heron. It waits. The sky is grey."]),
        (
            "A heron stands in\nthe water, and\nwaits.\n",
            ["A heron stands in the water, and waits."],
        ),
        ("A heron. It waits.\r\rThe sky is grey.\r", ["A heron. It waits. The sky is grey."]),
        ("A heron .\na bird\nA pond .\nA bird waits\nReeds .\n", None),
        ("a heron\na bird\na pond.\n", None),
        ("A heron.\n\nA bird.\n", ["A heron.", "A bird."]),
    ],
)
def test_a_text_file_holds_running_text_or_a_caption_a_line(cli, text, captions):
    write({"set/a.jpg": photo(), "set/a.txt": text})
    found = dumped(cli("check", "set", "--dump"))
    assert [caption for _, caption in found] == (captions or text.splitlines())


def test_text_files_in_a_folder_of_their_own(cli):
    for name, caption in THREE:
        write({f"set/images/{name}": photo(), f"set/captions/{name[:-4]}.txt": caption})
    for captions in "set/captions", "set":
        found = dumped(cli("check", captions, "--images", "set/images", "--dump"))
        assert found == sorted(THREE)


@pytest.mark.parametrize(
    "files", [{"set/all.txt": REFERENCES}, {"set/all.csv": REFERENCES, "set/notes.txt": "Free"}]
)
def test_a_folder_of_caption_files_is_not_one_of_text_files(cli, files):
    write(files)
    assert "Name a caption file" in refusal(cli("check", "set"))


def test_json_files_beside_photos(cli):
    for name, caption in THREE:
        about = {"caption": caption, "key": name[:-4], "file_name": "original.jpg"}
        write({f"set/{name}": photo(), f"set/{name[:-4]}.json": about})
    assert dumped(cli("check", "set", "--dump")) == sorted(THREE)


def test_an_image_whose_references_are_empty_is_left_out(score):
    result = score(REFERENCES + "moon.jpg,\n", PREDICTIONS + "moon.jpg,the moon\n")
    assert figures(result) == PLAIN
    assert "references are all empty are not scored (1): moon.jpg" in result.err
    only = score(REFERENCES + "moon.jpg,\n", "image,caption\nmoon.jpg,the moon\n")
    assert "the references of all its images are empty" in refusal(only)


def test_a_repeated_prediction_counts_once_if_it_is_the_same(score):
    result = score(REFERENCES, PREDICTIONS + delimited([(NAMES[0], SAID[0])]))
    assert figures(result) == PLAIN
    assert "with the same caption count once: heron.jpg" in result.err
    other = score(REFERENCES, PREDICTIONS + delimited([(NAMES[0], SAID[1])]))
    assert "heron.jpg is repeated, with another caption" in refusal(other)


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


BOTH = [("generated", "actual"), *zip(SAID, TRUTHS, strict=True)]
BY_LINE = {
    "lines": (lines(TRUTHS), lines(SAID)),
    "lines with commas": (lines(text.replace(" ", ", ", 1) for text in TRUTHS), lines(SAID)),
    "one column each": (table("reference", TRUTHS), table("prediction", SAID)),
    "one table": (delimited(BOTH), delimited(BOTH)),
    "a table with a model and scores": (
        table("model,actual", ["ours"] * 3, TRUTHS),
        table("bleu,generated", [0.5, 0.5, 0.25], SAID),
    ),
    "one workbook": (workbook(BOTH), workbook(BOTH)),
    "JSON lists": (TRUTHS, SAID),
    "JSON objects": (objects("reference", TRUTHS), objects("prediction", SAID)),
}


@pytest.mark.parametrize("case", BY_LINE)
def test_files_that_name_no_images_are_paired_line_by_line(score, case):
    result = score(*BY_LINE[case])
    assert figures(result) == ONE_EACH
    assert "lines are paired in order" in result.err


def test_a_blank_line_keeps_the_later_ones_in_their_places(score):
    said = ["", *SAID[1:]]
    by_name = score(table("image,caption", NAMES, TRUTHS), table("image,caption", NAMES, said))
    assert figures(score(lines(TRUTHS), lines(said))) == figures(by_name)


@pytest.mark.parametrize(
    ("references", "predictions", "cause"),
    [
        (lines(TRUTHS), lines(SAID[:2]), "it has 2 captions and the references have 3"),
        (table("id,caption", "123", TRUTHS), lines(SAID), "it names no images, but"),
        (lines(TRUTHS), table("id,caption", "123", SAID), "it names images, but"),
        ("heron,a bird\ntram,a tram\n", "heron,a bird\ntram,a bus\n", "no column of images"),
    ],
)
def test_lines_that_may_not_belong_together_are_refused(score, references, predictions, cause):
    assert cause in refusal(score(references, predictions))
