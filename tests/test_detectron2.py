import shutil
import subprocess

import numpy as np
import pytest
from support import ROOT, Workspace, need, save_model

from showtell.vision.store import Store


@pytest.mark.slow
def test_stored_rows_are_detectron2s_own_box_head_output(data, tmp_path):
    python = ROOT / ".conda/detectron2/bin/python"
    need(python.exists(), "needs `showtell env detectron2`, run in the checkout")
    folder = Workspace(tmp_path)
    (folder / ".conda").symlink_to(ROOT / ".conda")
    (folder / "photos").mkdir()
    photos = [shutil.copy(p, "photos") for p in sorted((data / "coco-mini/val2017").iterdir())[:3]]
    subprocess.run([python, ROOT / "tests/detectron2_reference.py", "128", *photos], check=True)
    folder.set(
        datasets={"few": {"images": "photos", "shards": 1}},
        extractors={
            "detectron2": {
                "weights": "weights.pkl",
                "regions": {"short_side": 128, "proposals": 12},
            }
        },
    )
    folder.run("features/few/detectron2.h5")

    store, expected = Store(folder / "features/few/detectron2.h5"), np.load("expected.npz")
    assert (store.width, len(store.names)) == (2048, 3)
    for number, name in enumerate(store.names):
        rows, theirs = store.rows(name), expected[f"features{number}"]
        distances = np.linalg.norm(rows["features"][:, None] - theirs, axis=2)
        assert distances.min(1).max() < 1e-3 * np.linalg.norm(theirs, axis=1).min()
        assert len(set(distances.argmin(1))) == len(rows["features"]) >= 10
        assert rows["scores"][0] == pytest.approx(float(expected[f"score{number}"]), rel=1e-3)
        assert rows["boxes"][0] == pytest.approx(expected[f"box{number}"], abs=1e-3)

    save_model(folder / "model", features=2048, extractor=store.extractor)
    lines = folder.command("caption", "model", "photos", "--json", "--must-say", "cat").lines()
    assert ["cat" in line["caption"] for line in lines] == [True] * 3
