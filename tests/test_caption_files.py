import csv
import io
import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from showtell.datasets.captions import read_captions


def read(content, name="captions", encoding="utf-8"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return read_captions([name])


def pairs(records):
    assert records.problems == []
    return [(image, caption) for image, caption, _ in records.captions]


def delimited(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.rows for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def grouped(records):
    groups = {}
    for image, caption in records:
        groups.setdefault(image, []).append(caption)
    return groups


def coco(records):
    ids = {name: i for i, name in enumerate(grouped(records))}
    return json.dumps(
        {
            "annotations": [{"id": 9, "image_id": ids[n], "caption": c} for n, c in records],
            "images": [{"id": i, "file_name": name} for name, i in ids.items()],
        }
    )


def wide(records):
    groups = grouped(records)
    headings = [f"Caption {n + 1}" for n in range(max(map(len, groups.values())))]
    return [["File name", *headings], *([name, *texts] for name, texts in groups.items())]


FORMATS = {
    "coco": coco,
    "karpathy": lambda records: json.dumps(
        {
            "images": [
                {
                    "filename": n,
                    "imgid": 5,
                    "split": "val",
                    "sentences": [{"raw": c} for c in texts],
                }
                for n, texts in grouped(records).items()
            ]
        }
    ),
    "metadata": lambda r: "\n".join(
        json.dumps({"file_name": n, "text": c}, ensure_ascii=False) for n, c in r
    ),
    "results": lambda r: json.dumps([{"img_id": n, "prediction": [c]} for n, c in r]),
    "mapping": lambda records: json.dumps(grouped(records)),
    "token": lambda r: delimited([(f"{n}#{i}", c) for i, (n, c) in enumerate(r)], "\t"),
    "pipes": lambda r: delimited(
        [("image_name", " comment_number", " comment"), *((n, " 0", c) for n, c in r)], "|"
    ),
    "kaggle": lambda records: delimited([("image", "caption"), *records]),
    "swapped": lambda r: delimited([("Caption", "by", "Photo"), *((c, "x", n) for n, c in r)], ";"),
    "bare": delimited,
    "wide": lambda records: delimited(wide(records), "\t"),
    "xlsx": lambda records: workbook(wide(records)),
}
NAMES = ["a.jpg", "my photo.JPG", "sub/été.png", "x,y.webp", "007.jpeg", "狗.jpg"]
words = st.sampled_from(
    [
        "a",
        "dog",
        "NA",
        "null",
        "3.5",
        "é",
        "狗",
        "🐕",
        ",",
        ";",
        "|",
        '"',
        '"hi"',
        "=1+1",
        "<b>",
        "#",
        "it's",
    ]
)
captions = st.lists(words, min_size=1, max_size=6).map(" ".join)
records = st.lists(st.tuples(st.sampled_from(NAMES), captions), min_size=1, max_size=8).map(sorted)


@pytest.mark.parametrize("format", FORMATS)
@given(records)
def test_random_records_come_back_from_every_format(format, records):
    assert pairs(read(FORMATS[format](records))) == records


CLEAN = [("a.jpg", "A dog, running on the café’s lawn"), ("a.jpg", "NA"), ("b c.jpg", "null")]
CSV = 'image,caption\na.jpg,"A dog, running on the café’s lawn"\na.jpg,NA\nb c.jpg,null\n'
TOKENS = "a.jpg#0\tA dog, running on the café’s lawn\na.jpg#1\tNA\nb c.jpg#0\tnull\n"
AS_TYPED = {
    "control characters": CSV.replace("NA", "\x1b[32mNA\x1b[0m\0"),
    "fenced": f"```\n{CSV}```\n",
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "semicolons": delimited([("image", "caption"), *CLEAN], ";"),
    "excel's sep line": "sep=;\n" + delimited([("image", "caption"), *CLEAN], ";"),
    "header case": CSV.replace("image,caption", " IMAGE , Caption "),
    "title": "My photos, summer 2024\n\n" + CSV,
    "blank rows": CSV.replace("\na.jpg,NA", "\n\n,\na.jpg,NA"),
    "empty columns": CSV.replace("\n", ",,\n"),
    "unquoted commas": CSV.replace('"', ""),
    "unquoted commas, no header": CSV.replace('"', "").partition("\n")[2],
    "padded": CSV.replace("jpg,", "jpg, "),
    "quoted line break": CSV.replace("running ", "running\n"),
    "unquoted line break": TOKENS.replace("running ", "running\n"),
    "repeated header": CSV.replace("\nb c", "\nimage,caption\nb c"),
    "german": delimited([("Bild", "Beschreibung"), *CLEAN], ";"),
    "one tab a space": TOKENS.replace("#0\tA", "#0 A"),
    "all tabs spaces": TOKENS.replace("\t", " "),
    "lost pipe": "image_name| comment_number| comment\n"
    "a.jpg| 0| A dog, running on the café’s lawn\n"
    "a.jpg| 4   NA\nb c.jpg| 0| null",
    "decomposed accents": unicodedata.normalize("NFD", CSV),
    "workbook": workbook([["Notes"]], [["My photos"], [], ["Image", "Caption"], *CLEAN]),
}


@pytest.mark.parametrize("variant", AS_TYPED)
def test_a_file_as_people_save_it_gives_the_same_records(variant):
    assert pairs(read(AS_TYPED[variant])) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", [CSV, TOKENS, json.dumps(grouped(CLEAN), ensure_ascii=False)])
def test_encodings(text, encoding):
    assert pairs(read(text, encoding=encoding)) == CLEAN


@pytest.mark.parametrize("suffix", [".jpg#0", ""])
def test_unescaped_quotes_stay_in_their_caption(suffix):
    texts = ['" Stop " says a sign', '"An open quote', 'a pipe of 5"']
    found = pairs(read("".join(f"{i}{suffix}\t{text}\n" for i, text in enumerate(texts))))
    assert [caption for _, caption in found] == texts


def test_bare_ids_and_translations():
    assert pairs(read("1000268201_693b08cb0e\t一个女孩\n42\tएक कुत्ता\n")) == [
        ("1000268201_693b08cb0e", "一个女孩"),
        ("42", "एक कुत्ता"),
    ]
    assert pairs(read(workbook([["image_id", "caption"], [42.0, 7]]))) == [("42", "7")]


def test_text_files_beside_photos():
    Path("set/sub").mkdir(parents=True)
    for name, text in {
        "a.jpg": "",
        "a.txt": "one\n\ntwo\n",
        "sub/a.PNG": "",
        "sub/a.txt": "three",
    }.items():
        Path("set", name).write_text(text)
    Path("set/._a.txt").write_bytes(b"\0")
    assert pairs(read_captions(["set"])) == [
        ("a.jpg", "one"),
        ("a.jpg", "two"),
        ("sub/a.PNG", "three"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,caption,by\na.jpg,a dog, running,me\n", "line 2: 4 cells under 3 headings"),
        ("image,caption\na.jpg,a dog\n,a cat\n", "line 3: names no image"),
        ("Bild,Deutsch,Englisch\na.jpg,ein Hund,a dog\n", "cannot tell which columns"),
        ("a.jpg,a dog,ein Hund\nb.jpg,a cat,eine Katze\n", "cannot tell which columns"),
        ("image_name| comment_number\na.jpg| 0\n", "cannot tell which columns"),
        ("a.jpg,a dog,a brown dog\nb.jpg,a cat\n", "cannot tell which columns"),
        ("just some words\n", "no column of images"),
        ("image,caption,split\na.jpg,x,train\na.jpg,y,test\n", "a.jpg is in both train and test"),
        ('{"images": [\n{"id": 1,}]}', "line 2, column 10: not valid JSON"),
        ('{"a.jpg": "x", "a.jpg": "y"}', "'a.jpg' appears twice"),
        ('[{"image": "a.jpg", "caption": "\\ud83d"}]', "half of a character"),
        ('{"images": [{"id": 1}], "annotations": [{"bbox": []}]}', "not captions"),
        ('{"images": [{"id": 1}], "annotations": [{"image_id": 2, "caption": ""}]}', "image_id 2"),
        pytest.param("[" * 100_000, "nested past the limit", id="nesting"),
        pytest.param("image,caption\na.jpg," + "x" * 10_001, "limit of 10,000", id="long"),
        pytest.param(workbook(wide(CLEAN), wide(CLEAN)), "all look like captions", id="sheets"),
        (b"PK\x03\x04broken", "not a readable workbook"),
        ("", "empty"),
        ("a.jpg,собака бежит по траве\n".encode("cp1251"), "Save it as UTF-8"),
    ],
)
def test_what_cannot_be_read_for_sure_is_named(content, message):
    (problem,) = read(content).problems
    assert message in problem
    assert problem.startswith("captions")


def test_a_file_past_the_size_limit_is_refused_unread():
    with open("huge.csv", "wb") as file:
        file.truncate(2**30 + 2**20)
    assert "past the limit of 1024 MB" in read_captions(["huge.csv"]).problems[0]


def test_check_tells_everything_at_once(cli):
    Path("photos").mkdir()
    Path("photos/a.jpg").touch()
    Path("c.csv").write_text("image,caption\na.jpg,a dog\nb.jpg,a cat\n,lost\nb.jpg,\n")
    code, out, err = cli("check", "c.csv", "--images", "photos")
    assert code == 1
    assert "2 captions of 2 images" in out
    assert "0.0% are" in out
    for case in (
        "line 4: names no image",
        "line 5: an empty caption",
        "is empty",
        "b.jpg: not found",
    ):
        assert case in err


def test_any_script_survives_the_c_locale():
    expected = [{"image": "é.jpg", "caption": "एक कुत्ता 狗 🐕"}]
    Path("c.json").write_text(json.dumps(expected))
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "showtell", "check", "c.json", "--dump"]
    assert [json.loads(subprocess.check_output(command, env=plain))] == expected
