"""What do 500 photos with one caption each give, from scratch and by fine-tuning?

The 500 come from Flickr8k's test split, which models/flickr8k_m2-small never saw, and both models
are scored on its validation split. Run it in the working folder that has that model:
python small_data.py FLICKR8K_ROOT [snakemake options]
"""

import subprocess
import sys
from pathlib import Path

from showtell.config.data import Dataset
from showtell.datasets.manifest import build_manifest
from showtell.io.files import read_json, write_json


def main(root: str, *options: str) -> None:
    items = build_manifest("flickr8k", Dataset(root=root)).items
    unseen = [item for item in items if item.split == "test"]
    records = [{"image": i.name, "caption": i.captions[0], "split": "train"} for i in unseen[:500]]
    for item in [i for i in items if i.split == "val"] + unseen[500:510]:
        records.append({"image": item.name, "caption": item.captions, "split": item.split})
    write_json(Path("few/captions.json"), records)
    settings = {
        "datasets": {"few": {"images": root, "captions": "few/captions.json", "metrics": "cider"}},
        "models": {"tuned": {"base": "m2-small", "init_from": "models/flickr8k_m2-small"}},
    }
    write_json(Path("few/settings.json"), settings)
    for model in ("m2-small", "tuned"):
        report = f"reports/few_{model}/val.json"
        command = [sys.executable, "-m", "showtell", "run", report, *options]
        subprocess.run([*command, "--configfile", "few/settings.json"], check=True)
        print(f"{model}: validation CIDEr {read_json(Path(report))['metrics']['CIDEr']:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
