"""Files in the shapes that captioning users publish, through `check` and `score`."""

import gzip
import io
import json
import tempfile
from pathlib import Path

import openpyxl
import pytest
from PIL import Image
from test_caption_files import conversation, delimited, grouped, parquet, workbook

from showtell.config.data import Dataset
from showtell.datasets.captions import unpack_photos
from showtell.datasets.manifest import build_manifest, locate_photos

SIX = [
    ("heron.jpg", "A grey heron stands in shallow water."),
    ("heron.jpg", "A tall bird waits beside the reeds."),
    ("tram.jpg", "A yellow tram climbs a narrow street."),
    ("tram.jpg", "An old tram passes some tiled houses."),
    ("loaf.jpg", "A round loaf cools on a wire rack."),
    ("loaf.jpg", "Fresh bread sits in a small kitchen."),
]
THREE, LISTS = SIX[::2], grouped(SIX)
NAMES, TRUTHS = zip(*THREE, strict=True)
SAID = [
    "a bird stands in shallow water",
    "a yellow bus on a narrow street",
    "a cake on a wire rack",
]
SPLITS, COLOURS = ("train", "validation", "test"), ("red", "green", "blue")


def table(header, *columns):
    return delimited([header.split(","), *zip(*columns, strict=True)])


def objects(keys, *columns):
    return [dict(zip(keys.split(","), row, strict=True)) for row in zip(*columns, strict=True)]


def renamed(names, records=THREE):
    return [(name, caption) for name, (_, caption) in zip(names, records, strict=True)]


def coco(first_id, *flagged):
    ids = {name: first_id + n for n, name in enumerate(NAMES)}
    flags = dict.fromkeys(("is_precanned", "is_rejected") if flagged else (), False)
    notes = [{"image_id": ids[name], "caption": text} for name, text in SIX] + [*flagged]
    return {
        "images": objects("id,file_name", ids.values(), ids),
        "annotations": [{"id": n} | flags | note for n, note in enumerate(notes)],
    }


def photo(colour="red"):
    Image.new("RGB", (8, 8), colour).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def write(files):
    for name, content in files.items():
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def check(cli):
    def run(content, *options):
        write({"file": content})
        return cli("check", "file", "--dump", *options)

    return run


@pytest.fixture
def score(cli, no_java):
    def run(references, predictions, *options):
        write({"truth": references, "said": predictions})
        files = ["--references", "truth", "--predictions", "said"]
        return cli("score", *files, "--metrics", "bleu", "cider", "--json", *options)

    return run


def dumped(result):
    assert result.code == 0, result.err
    return [(line["image"], line["caption"]) for line in result.lines()]


def figures(result):
    assert result.code == 0, result.err
    metrics = json.loads(result.out)["metrics"]
    return round(metrics["Bleu_1"], 3), round(metrics["CIDEr"], 3)


def refusal(result):
    assert result.code == 1
    return result.err


REFERENCES = delimited([("image", "caption"), *SIX])
PREDICTIONS = table("image,caption", NAMES, SAID)
PLAIN, ONE_EACH = (0.758, 2.135), (0.674, 4.146)  # pycocoevalcap's BLEU-1 and CIDEr
BOTH = table("image_filename,ground_truth_caption,predicted_caption", NAMES, TRUTHS, SAID)
SCORED = {
    "plain": (REFERENCES, PREDICTIONS, PLAIN, ""),
    "predictions among the references": (BOTH, PREDICTIONS, ONE_EACH, ""),
    "one file for both": (BOTH, BOTH, ONE_EACH, ""),
    "truth among the predictions": (
        REFERENCES,
        table("image,caption,prediction", NAMES, TRUTHS, SAID),
        PLAIN,
        "",
    ),
    "the same as JSON": (
        REFERENCES,
        objects("image_name,caption,prediction", NAMES, TRUTHS, SAID),
        PLAIN,
        "",
    ),
    "several truths": (
        REFERENCES,
        objects("split,image_name,captions,prediction", ["test"] * 3, NAMES, LISTS.values(), SAID),
        PLAIN,
        "",
    ),
    "markers": (
        REFERENCES,
        table("image,caption", NAMES, [f"<start> {text} <end>" for text in SAID]),
        PLAIN,
        "such as <start>, are dropped",
    ),
    "markers as words": (
        REFERENCES,
        table("image,caption", NAMES, [f"startseq {text} endseq" for text in SAID]),
        PLAIN,
        "such as startseq, are dropped",
    ),
    "VizWiz's flags": (
        coco(
            0,
            {"image_id": 0, "caption": "The photo is too poor to describe.", "is_precanned": True},
            {"image_id": 1, "caption": "asdf good nice", "is_rejected": True},
        ),
        objects("image_id,caption", range(3), ["the photo is too poor to describe", *SAID[1:]]),
        (0.523, 1.310),
        "2 rejected or canned captions",
    ),
    "ids with a point": (
        coco(101),
        table("image_id,caption", [101.0, 102.0, 103.0], SAID),
        PLAIN,
        "",
    ),
}


@pytest.mark.parametrize("case", SCORED)
def test_the_right_texts_are_scored(score, case):
    references, predictions, expected, note = SCORED[case]
    result = score(references, predictions)
    assert figures(result) == expected
    assert note in result.err


def test_ids_that_belong_to_other_photos_are_refused_unless_their_column_is_named(score):
    others = ["other/moon.jpg", "other/sock.jpg", "other/kite.jpg"]
    predictions = objects("image_id,file_name,caption", "123", others, SAID)
    assert "the file names differ: id 1 is other/moon.jpg" in refusal(score(coco(1), predictions))
    assert figures(score(coco(1), predictions, "--image-column", "image_id")) == PLAIN


def test_score_takes_the_columns_and_the_encoding_that_it_is_given(score):
    columns = ["x.jpg"] * 3, NAMES, TRUTHS, [text for _, text in SIX[1::2]], SAID
    both = table("thumb,zdjęcie,first,second,ours", *columns).encode("cp1250")
    options = ["--encoding", "cp1250", "--image-column", "zdjęcie"]
    assert "Say which with --reference-column" in refusal(score(both, both, *options))
    options += ["--reference-column", "first", "--reference-column", "second"]
    assert "Say which with --prediction-column" in refusal(score(both, both, *options))
    assert figures(score(both, both, *options, "--prediction-column", "ours")) == PLAIN
    assert "none of the files has" in refusal(score(BOTH, BOTH, "--image-column", "nothing"))


def merged_cells():
    rows = [("image", "caption"), SIX[0], (None, SIX[1][1]), SIX[2]]
    book = openpyxl.load_workbook(io.BytesIO(workbook(rows)))
    book.worksheets[-1].merge_cells("A2:A3")
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def label_studio(id, path, caption):
    result = {"value": {"text": [caption]}, "from_name": "caption", "to_name": "image"}
    return {
        "id": id,
        "annotations": [{"id": id, "completed_by": 1, "result": [result | {"type": "textarea"}]}],
        "file_upload": Path(path).name,
        "data": {"captioning": path},
    }


def textcaps(id, name, caption):
    return {
        **dict.fromkeys(("image_id", "image_name"), name[:-4]),
        "image_path": name,
        "set_name": "val",
        "caption_id": id,
        "caption_str": caption,
        "caption_tokens": caption.split(),
        "reference_strs": LISTS[name],
    }


UPLOADS = [f"/data/upload/1/0a1b2c3-{name}" for name in NAMES]
BY_ID = renamed(sorted(["4101_a7c2", "4102_09fe", "4103_b311"] * 2), SIX)
BY_URL = renamed(f"http://example.com/{end}" for end in ("a.jpg", "b.jpg?size=big", "c.jpg"))
HASHED = [BY_URL[0], ("http://example.com/t/picture-id77", "# trams climb a hill ."), BY_URL[2]]
READ = {
    "Python's lists": (table("filename,captions", NAMES, LISTS.values()), SIX, ""),
    "NumPy's lists": (
        table("filename,captions", NAMES, [f"['{a}'\n '{b}']" for a, b in LISTS.values()]),
        SIX,
        "",
    ),
    "Label Studio": (
        [label_studio(n, *record) for n, record in enumerate(renamed(UPLOADS), 1)],
        renamed(UPLOADS),
        "",
    ),
    "Label Studio's short form": (
        objects("captioning,id,caption,annotator", UPLOADS, [1, 2, 3], TRUTHS, [1, 1, 1]),
        renamed(UPLOADS),
        "read images from 'captioning'",
    ),
    "tagged keys": ("".join(f"{n}#de#{i} {c}\n" for i, (n, c) in enumerate(SIX)), SIX, ""),
    "a quoted line break": (
        'image,caption\na.jpg,"A parade\n1945, from a balcony"\nb.jpg,A dog\n',
        [("a.jpg", "A parade 1945, from a balcony"), ("b.jpg", "A dog")],
        "",
    ),
    "a caption that starts with #": (delimited([r[::-1] for r in HASHED], "\t"), HASHED, ""),
    "addresses without a digit": (delimited([r[::-1] for r in BY_URL], "\t"), BY_URL, ""),
    "a title and a credit": (
        "image,title,photographer\na.jpg,Heron,Studio North Ltd\nb.jpg,Robin,Harbour Agency\n",
        [("a.jpg", "Heron"), ("b.jpg", "Robin")],
        "captions from 'title', not from 'photographer'; change it with --caption-column",
    ),
    "error cells": (
        workbook([("image", "caption"), ("a.jpg", "#N/A"), ("b.jpg", "#REF!"), SIX[0]]),
        SIX[:1],
        "line 2: '#N/A' as a caption of a.jpg is dropped",
    ),
    "no word": (REFERENCES + "a.jpg,...\n", SIX, "line 8: '...' as a caption of a.jpg is dropped"),
    "markers": (table("image,caption", NAMES, [f"<s> {c} </s>" for c in TRUTHS]), THREE, "<s>"),
    "cut in a quote": (
        'image,caption\na.jpg,"A dog, running"\nb.jpg,"A cat, sit',
        [("a.jpg", "A dog, running"), ("b.jpg", '"A cat, sit')],
        "line 3: a quote opens and never closes",
    ),
    "an id, a space, a caption": ("".join(f"{n} {c}\n" for n, c in BY_ID), BY_ID, ""),
    "pandas": ({"image": dict(enumerate(NAMES)), "caption": dict(enumerate(TRUTHS))}, THREE, ""),
    "reports by split": (
        {
            split: [{"id": split[:2], "report": caption, "image_path": [name]}]
            for split, (name, caption) in zip(SPLITS, THREE, strict=True)
        },
        THREE,
        "read images from 'image_path', captions from 'report'",
    ),
    "merged cells": (merged_cells(), SIX[:3], ""),
    "conversations": ([conversation(*record) for record in THREE], THREE, ""),
    "prompts": ("\n".join(map(json.dumps, objects("file_name,prompt", NAMES, TRUTHS))), THREE, ""),
    "albums": (table("image,caption,set", NAMES, TRUTHS, ["Rome 2019", "Home", "Home"]), THREE, ""),
    "TextCaps": (
        {"dataset_type": "val", "data": [textcaps(n, *record) for n, record in enumerate(SIX)]},
        SIX,
        "",
    ),
    "pipes between references": (
        table("image,reference_captions", NAMES, map(" | ".join, LISTS.values())),
        SIX,
        "part two captions",
    ),
    "keys that look like headings": (
        {f"img_00{n}": [truth] for n, truth in enumerate(TRUTHS)},
        renamed(["img_000", "img_001", "img_002"]),
        "mapping",
    ),
    "numbered captions under bare names": (
        {name[:-4]: [{"id": 50 + n, "caption": truth}] for n, (name, truth) in enumerate(THREE)},
        renamed(["heron", "tram", "loaf"]),
        "mapping",
    ),
    "prose under `image`": (table("image,text", SAID, TRUTHS), renamed(SAID), "--image-column"),
    "gzip": (gzip.compress(REFERENCES.encode()), SIX, ""),
    "Parquet": (parquet(objects("file_name,captions", NAMES, LISTS.values())), SIX, "Parquet"),
    "Parquet with only the photos' paths": (
        parquet([{"image": {"bytes": None, "path": n}, "text": c} for n, c in THREE]),
        THREE,
        "",
    ),
}


@pytest.mark.parametrize("case", READ)
def test_a_published_shape_gives_its_records_and_says_how_it_was_read(check, case):
    content, expected, note = READ[case]
    result = check(content)
    assert dumped(result) == expected
    assert note in result.err
    assert "; images from '" in result.err


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (table("image,split", NAMES, SPLITS), [], "captions: none of 'image', 'split' fits"),
        ("image_id,caption\n1.23457E+11,A dog\n", [], "line 2: a spreadsheet has rounded the id"),
        (table("image,de,en", NAMES, TRUTHS, SAID), [], "captions: 'de', 'en' fit equally"),
        (table("a,b,text", NAMES, NAMES[::-1], SAID), [], "images: 'a', 'b' fit equally"),
        (objects("Caption pred,Caption", SAID, TRUTHS), [], "images: none of"),
        (table("text,label", TRUTHS * 2, "010011"), [], "images: none of"),
        (objects("image,ground_truth", NAMES, [False] * 3), [], "captions: none of"),
        (REFERENCES, ["--caption-column", "title"], "no column 'title'. It has 'image', 'caption'"),
        (
            [{"image": "a.jpg", "de": {"text": "ein Hund"}, "en": {"text": "a dog"}}],
            ["--caption-column", "text"],
            "'text' could be 'de.text', 'en.text'",
        ),
        ("a.jpg,żółty".encode("cp1250"), ["--encoding", "ascii"], "not text in ascii"),
    ],
)
def test_a_refusal_gives_its_cause(check, content, options, cause):
    assert cause in refusal(check(content, *options))


@pytest.mark.parametrize(
    ("content", "image", "caption"),
    [
        (table("image,caption,Original,Mine", "123", SAID, NAMES, TRUTHS), "original", "Mine"),
        (delimited(zip(NAMES[::-1], SAID, NAMES, TRUTHS, strict=True), "\t"), "3", "4"),
        (objects("image,caption,key,mine", "123", SAID, NAMES, TRUTHS), "key", "mine"),
        (
            [{"of": {"it": n}, "text": {"de": "ein Foto", "en": c}} for n, c in THREE],
            "it",
            "text.en",
        ),
    ],
)
def test_named_columns_overrule_every_guess(check, content, image, caption):
    result = check(content, "--image-column", image, "--caption-column", caption)
    assert dumped(result) == THREE
    assert "warning" not in result.err


def test_check_says_the_format_and_the_columns_of_each_file(cli):
    write({"a": REFERENCES, "b": coco(1)})
    assert cli("check", "a", "b").out.splitlines()[:2] == [
        "file:    a: CSV; images from 'image', captions from 'caption'",
        "file:    b: COCO's JSON; images from 'file_name', captions from 'caption'",
    ]


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [("cp1250", "Żółty tramwaj"), ("cp1254", "Gri bir balıkçıl"), ("cp1251", "собака бежит")],
)
def test_an_assumed_encoding_is_said_and_can_be_overruled(check, encoding, caption):
    content = f"image,caption\r\na.jpg,{caption}\r\n".encode(encoding)
    warning = check(content).err
    assert "line 2: not UTF-8, so the encoding is taken to be windows-1252" in warning
    assert f"a.jpg,{caption.encode(encoding).decode('cp1252')}" in warning
    told = check(content, "--encoding", encoding)
    assert dumped(told) == [("a.jpg", caption)]
    assert "warning" not in told.err


def test_one_bad_byte_gives_the_same_warning(check):
    result = check("image,caption\n0.jpg,un café\n".encode() + b"x.jpg,a dog\x92s bowl\n")
    assert len(dumped(result)) == 2
    assert "taken to be windows-1252, which gives '0.jpg,un cafÃ©'" in result.err


def splits_of(*captions, **settings):
    items = build_manifest("set", Dataset(captions=captions, **settings)).items
    return {item.name: item.split for item in items}


def test_keys_that_name_splits_are_splits(check):
    by_split = {s: objects("image,caption", [n] * 2, LISTS[n]) for s, n in zip(SPLITS, NAMES)}  # noqa: B905
    assert dumped(check(by_split)) == SIX
    assert splits_of("file") == {"heron.jpg": "train", "tram.jpg": "val", "loaf.jpg": "test"}


@pytest.mark.parametrize("names", [NAMES, ["0.jpg"] * 3])
@pytest.mark.parametrize("given", [["set"], [f"set/{split}/metadata.jsonl" for split in SPLITS]])
@pytest.mark.parametrize("images", [[], ["set"]])
def test_an_image_folder_keeps_its_splits_apart(cli, names, given, images):
    whole = [f"{split}/{name}" for split, name in zip(SPLITS, names, strict=True)]
    for path, text in renamed(Path("set", name) for name in whole):
        line = {"file_name": path.name, "text": text}
        write({path: photo(), path.with_name("metadata.jsonl"): line})
    result = cli("check", *given, *["--images", "set"] * bool(images), "--dump")
    assert sorted(dumped(result)) == sorted(renamed(whole))
    assert [*map(splits_of(*given, images=images).get, whole)] == ["train", "val", "test"]


def test_a_row_number_never_beats_a_file_name(check):
    names = ["3.jpg", "1.jpg", "2.jpg"]
    write({f"numbered/{name}": photo() for name in names})
    rows = objects("id,image_url,caption", [1, 2, 3], [f"numbered/{n}" for n in names], TRUTHS)
    assert dumped(check(rows, "--images", "numbered")) == renamed(names)


def test_photos_without_a_text_file_are_counted_and_named(cli):
    write({f"set/{name}": photo() for name in NAMES})
    write({"set/heron.txt": TRUTHS[0], "set/tram.caption": TRUTHS[1]})
    _, out, err = cli("check", "set", "--images", "set")
    assert "2 captions of 2 images" in out
    assert "1 left out" in out
    assert "without a caption are left out (1): loaf.jpg" in err


def test_caption_files_beside_photos(cli):
    for name, caption in THREE:
        write({f"set/{name}": photo(), f"set/{name[:-4]}.caption": caption})
    assert dumped(cli("check", "set", "--dump")) == sorted(THREE)


@pytest.mark.parametrize("paths", [NAMES, [None] * 3, ["0.jpg"] * 3])
def test_each_photo_inside_parquet_keeps_its_caption_and_split(cli, paths):
    for split, path, colour in zip(SPLITS, paths, COLOURS, strict=True):
        rows = [{"image": {"bytes": photo(colour), "path": path}, "text": f"all {colour}"}]
        write({f"set/{split}-00000-of-00001.parquet": parquet(rows)})
    Path("unpacked").mkdir()
    unpack_photos(["set"], Path("unpacked"))
    found = build_manifest("set", settings := Dataset(captions="set"))
    locate_photos(found, settings, ["unpacked"])
    assert {i.split: (i.captions, Path(found.paths[i.name]).read_bytes()) for i in found.items} == {
        split: ([f"all {colour}"], photo(colour))
        for split, colour in zip(("train", "val", "test"), COLOURS, strict=True)
    }
    files = sorted(Path("set").iterdir())
    assert len(dumped(cli("check", *files, "--images", files[0], "--dump"))) == 3


def test_a_broken_photo_inside_parquet_is_named(cli):
    rows = [{"image": {"bytes": photo()[:40], "path": "cut.png"}, "text": "a dog"}]
    write({"a.parquet": parquet(rows)})
    error = refusal(cli("check", "a.parquet", "--images", "a.parquet"))
    assert "cut.png" in error
    assert "not found" not in error


def test_a_repeated_problem_is_shown_briefly_and_hides_no_other(check, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    rows = "".join(f"{n}.jpg,a dog,val\n{n}.jpg,a dog,test\n" for n in range(3000))
    error = refusal(check(f"image,caption,split\n{rows}z.jpg,{'x' * 10_001},val\n"))
    assert len(error.splitlines()) < 20
    assert "3001 problems" in error
    assert "past the limit" in error
    assert len(Path(error.split()[-1]).read_text().splitlines()) == 3001
