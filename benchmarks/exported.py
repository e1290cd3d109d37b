"""ONNX exports against their model. In a working folder that has the model's report:

python benchmarks/exported.py same DATASET MODEL EXPORT...    the test split's captions and CIDEr
python benchmarks/exported.py first MODEL_DIR PHOTO EXPORT... seconds from the start to one caption
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from showtell.cache.paths import output
from showtell.export.checks import said_by_script
from showtell.io.files import read_json
from showtell.metrics import scores

ROUNDS = 5


def same(dataset: str, model: str, *exports: str) -> None:
    written = read_json(output("decode", dataset=dataset, model=model, split="test"))["captions"]
    images = read_json(output("captions", dataset=dataset))["images"]
    by_name = {image["name"]: image["captions"] for image in images}
    references = [by_name[row["name"]] for row in written]
    listed = read_json(output("photos", dataset=dataset))
    photos = [Path(listed[row["name"]][1]) for row in written]
    real = [row["caption"] for row in written]

    def cider(texts: list[str]):
        return scores.statistics(scores.score(texts, references, ["cider"]).counts)["CIDEr"]

    before = cider(real)
    print(f"{model}: CIDEr {100 * before.value:.2f}")
    for export in exports:
        texts = [said.caption for said in said_by_script(Path(export), photos)]
        count = sum(ours == theirs for ours, theirs in zip(real, texts, strict=True))
        after = cider(texts)
        low, high = (100 * end for end in after.against(before)["interval"])
        print(
            f"{export}: {count} of {len(real)} the same; "
            f"CIDEr {100 * after.value:.2f}, a change of {low:+.2f} to {high:+.2f}"
        )


def first(model: str, photo: str, *exports: str) -> None:
    """In turns. The first round fills the caches, OpenVINO's among them, and does not count."""
    commands = {model: ["-m", "showtell", "caption", model, photo, "--device", "cpu"]}
    commands |= {export: [f"{export}/caption.py", photo] for export in exports}
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for name in [*commands] * (1 + ROUNDS):
        began = time.perf_counter()
        subprocess.run([sys.executable, *commands[name]], stdout=subprocess.DEVNULL, check=True)
        seconds[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"{name}: {median:.2f} s, {median / medians[model]:.2f} of showtell's time")


if __name__ == "__main__":
    {"same": same, "first": first}[sys.argv[1]](*sys.argv[2:])
