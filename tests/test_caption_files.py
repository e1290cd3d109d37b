import csv
import gzip
import io
import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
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


def parquet(objects):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects), buffer := io.BytesIO())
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


def conversation(image, caption):
    turns = [{"from": "human", "value": "<image>\nDescribe it."}, {"from": "gpt", "value": caption}]
    return {"id": image[:-4], "image": image, "conversations": turns}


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
    "gzip": lambda records: gzip.compress(coco(records).encode()),
    "lists in cells": lambda r: delimited([("image", "captions"), *grouped(r).items()]),
    "pairs": json.dumps,
    "conversations": lambda r: json.dumps([conversation(*record) for record in r]),
    "parquet": lambda r: parquet([{"image": n, "captions": c} for n, c in grouped(r).items()]),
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
captions = captions.filter(lambda text: any(c.isalpha() or c == "🐕" for c in text))
records = st.lists(st.tuples(st.sampled_from(NAMES), captions), min_size=1, max_size=8).map(sorted)
# A list of three single words is one caption.
records = records.filter(lambda found: len(found) < 3 or any(" " in text for _, text in found))


@pytest.mark.parametrize("format", FORMATS)
@given(records)
def test_random_records_come_back_from_every_format(format, records):
    assert pairs(read(FORMATS[format](records))) == records


def as_rows(objects):
    return [[*objects[0]], *([*one.values()] for one in objects)]


def as_coco(objects):
    """The image's name moves to the list of images; the other keys stay with the caption."""
    key = next(key for key, value in objects[0].items() if value in NAMES)
    images = [{"id": n, "file_name": name} for n, name in enumerate(NAMES)]
    rest = [
        {k: v for k, v in one.items() if k != key} | {"image_id": NAMES.index(one[key])}
        for one in objects
    ]
    return json.dumps({"images": images, "annotations": rest})


SHAPES = {  # those that have room for other columns
    "csv": lambda objects: delimited(as_rows(objects)),
    "semicolons": lambda objects: delimited(as_rows(objects), ";"),
    "pipes": lambda objects: delimited(as_rows(objects), "|"),
    "gzipped tsv": lambda objects: gzip.compress(delimited(as_rows(objects), "\t").encode()),
    "no header": lambda objects: delimited(as_rows(objects)[1:], "\t"),
    "xlsx": lambda objects: workbook(as_rows(objects)),
    "list": json.dumps,
    "lines": lambda objects: "\n".join(map(json.dumps, objects)),
    "wrapped": lambda objects: json.dumps({"version": "1.0", "data": objects}),
    "by split": lambda objects: json.dumps({"train": objects, "val": []}),
    "nested": lambda objects: json.dumps([{"data": one} for one in objects]),
    "columns": lambda o: json.dumps({key: [one[key] for one in o] for key in o[0]}),
    "pandas": lambda o: json.dumps({k: {n: one[k] for n, one in enumerate(o)} for k in o[0]}),
    "coco": as_coco,
    "parquet": parquet,
}
DECOYS = {
    "id": lambda n: n + 1,
    "caption_id": lambda n: 7000 + n,
    "url": lambda n: f"https://example.org/photos/{n}",
    "flickr_url": lambda n: f"https://example.org/{n}_z.jpg",
    "photographer": lambda n: f"Studio {'North' if n % 2 else 'South'} Ltd",
    "license": lambda n: "CC BY 4.0",
    "date": lambda n: f"2024-01-0{n + 1} 10:00:00",
    "score": lambda n: n + 0.25,
    "prediction": lambda n: "a man riding a wave",
    "generated_caption": lambda n: "a cat on a couch",
}
sentences = st.lists(captions, min_size=2, max_size=2).map(" ".join)


@pytest.mark.parametrize("shape", SHAPES)
def test_decoy_columns_give_the_records_or_a_refusal_and_never_other_records(shape):
    refused = []

    @settings(max_examples=30)
    @given(
        st.lists(st.tuples(st.sampled_from(NAMES), sentences), min_size=1, max_size=5),
        st.sampled_from(["image", "file_name", "Photo", "img_path", "Bild"]),
        st.sampled_from(["caption", "text", "Description", "ground_truth", "Beschreibung"]),
        st.lists(st.sampled_from([*DECOYS]), max_size=4, unique=True),
        st.randoms(use_true_random=False),
    )
    def attempt(records, image, caption, decoys, random):
        random.shuffle(order := [image, caption, *decoys])
        objects = [
            {key: {image: name, caption: text}.get(key) or DECOYS[key](n) for key in order}
            for n, (name, text) in enumerate(records)
        ]
        found = read(SHAPES[shape](objects))
        refused.append(bool(found.problems))
        assert found.problems or pairs(found) == records

    attempt()
    # Without headings, nothing tells a credit or a prediction from a caption.
    assert sum(refused) < len(refused) * (0.7 if shape == "no header" else 0.2)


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


@pytest.mark.parametrize(
    ("content", "image", "id"),
    [
        ("http://example.org/a.jpg#0\ta dog\n", "http://example.org/a.jpg", None),
        ("http://example.org/album#first\ta dog\n", "http://example.org/album#first", None),
        ({"a": [{"image_id": "a", "caption": "a dog"}], "b": [{"image_id": "b"}]}, "a", None),
        ({"images": [{"id": "7"}], "annotations": [{"image_id": 7, "caption": "a dog"}]}, "7", "7"),
        (
            {
                "images": [{"id": 6, "file_name": "a.jpg"}, {"id": 7}],
                "annotations": [{"image_id": 7, "caption": "a dog"}],
            },
            "7",
            7,
        ),
    ],
)
def test_less_usual_ways_to_name_an_image(content, image, id):
    found = read(content if isinstance(content, str) else json.dumps(content))
    assert (found.captions[0][:2], found.images[image].id) == ((image, "a dog"), id)


def test_cocos_annotations_may_hold_the_splits():
    notes = [{"image": "a.jpg", "caption": "a dog", "split": "val"}]
    entry = read(as_coco(notes)).images["a.jpg"]
    assert (entry.id, entry.split) == (0, "val")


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
        pytest.param(bytes(range(32)) * 2 + bytes(50), "not text", id="binary"),
        pytest.param(gzip.compress(CSV.encode())[:-12], "not a whole gzip", id="cut gzip"),
        pytest.param(parquet([{"image": "a.jpg"}])[:-12], "not a whole Parquet", id="cut parquet"),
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
