import base64
import errno
import fcntl
import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import random_arrays, save_store, work

from showtell import ShowtellError
from showtell.config.data import Dataset
from showtell.io.files import atomic
from showtell.io.locks import locked
from showtell.stages import extract, import_features
from showtell.vision.store import Store

ARRAYS = dict(zip(("1", "2", "3"), random_arrays(), strict=True))


def test_plain_h5py_reads_the_store():
    with h5py.File(save_store(Path("s.h5"), ARRAYS)) as file:
        assert file["images"].asstr()[:].tolist() == ["1", "2", "3"]
        assert file["offsets"][:].tolist() == [0, 3, 8, 9]
        np.testing.assert_array_equal(file["features"][3:8], ARRAYS["2"].astype(np.float16))
        assert (file["features"].dtype, file["boxes"].shape) == (np.float16, (9, 4))
        assert (file["features"].compression, file["features"].is_virtual) == (None, False)
        assert (file.attrs["format"], json.loads(file.attrs["extractor"])) == (
            1,
            {"name": "made-up"},
        )


def test_a_reader_keeps_its_rows_while_the_store_is_replaced():
    reader = Store(save_store(Path("s.h5"), ARRAYS))
    save_store(Path("s.h5"), {"other": ARRAYS["3"]})
    np.testing.assert_array_equal(reader.read("2"), ARRAYS["2"].astype(np.float16))
    assert Store(Path("s.h5")).names == ["other"]


def test_a_newer_or_cut_off_store_is_refused():
    with h5py.File(save_store(Path("new.h5"), ARRAYS), "r+") as file:
        file.attrs["format"] = 2
    Path("cut.h5").write_bytes(Path("new.h5").read_bytes()[:3000])
    for name, message in (("new.h5", "format 2.*Upgrade"), ("cut.h5", "not a whole feature store")):
        with pytest.raises(ShowtellError, match=message):
            Store(Path(name))


def test_a_failed_write_leaves_the_old_file():
    Path("x").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(Path("x")) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("x", "old")]


def test_two_writers_leave_each_others_drafts_alone_and_list_no_folder(monkeypatch):
    with monkeypatch.context() as patch:
        for lister in ("scandir", "listdir"):
            patch.delattr(os, lister)
        with atomic(Path("x")) as slow:
            slow.write_text("last")
            with atomic(Path("x")) as quick:
                quick.write_text("first")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("x", "last")]


@pytest.mark.filterwarnings("ignore:flock")
def test_a_file_system_without_locks_works(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with locked(Path("run")):
        assert Store(save_store(Path("run/s.h5"), ARRAYS)).names == list(ARRAYS)


def tsv_row(key, array):
    boxes = np.tile(np.float32([10, 10, 100, 50]), (len(array), 1))
    encoded = [base64.b64encode(values.tobytes()).decode() for values in (boxes, array)]
    return "\t".join([key, "200", "100", str(len(array)), *encoded]) + "\r\n"


def imported(source, skip=False):
    Path("c.csv").write_text("".join(f"COCO_val2014_00000000000{key}.jpg,x\n" for key in ARRAYS))
    settings = Dataset(captions="c.csv", skip_bad_images=skip)
    import_features.run(work(), "set", "mine", [source], settings, [], Path("receipt.json"))
    extract.store([Path("receipt.json")], Path("store.h5"))
    return Store(Path("store.h5"))


@pytest.mark.parametrize("kind", ["tsv", "hdf5", "npy", "npz", "store"])
def test_every_kind_of_feature_file_gives_the_same_rows(kind):
    Path("f").mkdir()
    arrays = {"9": ARRAYS["1"]} | dict(reversed(ARRAYS.items()))
    if kind == "tsv":
        Path("f/all.tsv.0").write_text("".join(tsv_row(*pair) for pair in arrays.items()))
    elif kind == "hdf5":
        with h5py.File("f/all.hdf5", "w") as file:
            for key, array in arrays.items():
                file[f"{key}_features"], file[f"{key}_boxes"] = (
                    array,
                    np.full((len(array), 4), 50.0),
                )
    elif kind == "store":
        save_store(Path("f/all.h5"), arrays)
    for key, array in arrays.items():
        if kind in ("npy", "npz"):
            (np.save if kind == "npy" else np.savez)(f"f/{key}", array)
    store = imported("f")
    for name, array in zip(store.names, ARRAYS.values(), strict=True):
        np.testing.assert_array_equal(store.read(name), array.astype(np.float16))
    if kind == "tsv":
        assert store.read(store.names[0], "boxes")[0].tolist() == pytest.approx(
            [0.05, 0.1, 0.5, 0.5]
        )


def test_an_intact_repeat_replaces_a_row_that_was_cut_off():
    rows = [tsv_row(*pair) for pair in ARRAYS.items()]
    Path("f.tsv").write_text(rows[1][:-40] + "\n" + "".join(rows) + rows[0])
    assert imported("f.tsv").offsets == [0, 3, 8, 9]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (tsv_row("3", ARRAYS["3"])[:-20], "line 3, image 3: the row is cut off"),
        (tsv_row("3", ARRAYS["3"] * np.nan), "line 3, image 3: holds NaN"),
        (tsv_row("3", ARRAYS["3"] * 1e7), "line 3, image 3: holds values past float16"),
        (tsv_row("3", ARRAYS["3"][:, :4].copy()), "line 3, image 3: 4 wide, but earlier ones 6"),
        ("", "3.jpg: has no features"),
        (tsv_row("2", ARRAYS["3"]), "line 3: image 2 was already at f.tsv, line 2, with other"),
    ],
    ids=["cut", "nan", "large", "narrow", "missing", "repeat"],
)
def test_bad_rows_are_named(last, message):
    Path("f.tsv").write_text(tsv_row("1", ARRAYS["1"]) + tsv_row("2", ARRAYS["2"]) + last)
    with pytest.raises(ShowtellError, match=message):
        imported("f.tsv")
    if "already" not in message:
        assert len(imported("f.tsv", skip=True).names) == 2


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_batches_are_read_as_h5py_reads_them(compression):
    arrays = dict(zip("abc", random_arrays(), strict=True))
    path = save_store(Path("s.h5"), arrays)
    with h5py.File(path, "r+") as file:
        file.create_dataset("features", data=file.pop("features")[:], compression=compression)
    store = Store(path)
    save_store(path, {"a": arrays["c"]})  # a store that is replaced stays readable
    for rows in (None, 2):
        for found, name in zip(store.read_batch("cba", rows), "cba", strict=True):
            np.testing.assert_array_equal(found, arrays[name][:rows].astype(np.float16))
