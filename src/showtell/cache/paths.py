"""Where each piece of work lies."""

import re
from pathlib import Path

_DETAILS = "reports/{dataset}_{model}/details"  # not under work/, which users may delete
# Each rule's output. Several models can share a job that is named by its {key}.
OUTPUTS = {
    "download": "downloads/{kind}/{owner}/{file}.json",
    "download_photos": "downloads/datasets/{dataset}/each/photos.json",
    "scenes": "work/{dataset}/scenes.json",
    "unpack": "work/{dataset}/unpacked.json",
    "captions": "work/{dataset}/captions.json",
    "photos": "work/{dataset}/photos.json",
    "weights": "work/weights/{extractor}.json",
    "crop": "work/{dataset}/crops/{crop}/{shard}.json",
    "extract_grid": "work/{dataset}/grids/{extractor}/{shard}.json",
    "extract_regions": "work/{dataset}/regions/{extractor}/{shard}.json",
    "detect": "work/{dataset}/detections/{split}/{extractor}.h5",
    "import_features": "work/{dataset}/imported/{extractor}.json",
    "store": "features/{dataset}/{extractor}.h5",
    "word_vectors": "work/vectors/{key}.json",
    "tokens": "work/{dataset}/tokens/{key}.json",
    "same_words": "work/{dataset}/same_words/{model}.json",
    "same_features": "work/{dataset}/same_features/{key}.json",
    "check_network": "work/networks/{key}.json",
    "train": "work/{dataset}/xe/{key}-seed{seed}",
    "scst": "work/{dataset}/scst/{key}-seed{seed}",
    "neighbours": "work/{dataset}/neighbours/{key}",
    "checkpoint": "work/checkpoints/{key}.json",
    "generate": "work/{dataset}/generated/{model}/{split}/{shard}.json",
    "outside": "work/{dataset}/outside/{model}/{split}.json",
    "evidence": "work/{dataset}/evidence/{split}.json",
    "model": "models/{dataset}_{model}",
    "decode": _DETAILS + "/{split}.json",
    "predictions": "reports/{dataset}_{model}/predictions.json",
    "spice_jars": "work/spice.json",
    "score": "reports/{dataset}_{model}.json",
    "score_val": "reports/{dataset}_{model}/val.json",
    "page": "reports/{dataset}_{model}.html",
    "curves": "reports/{dataset}_{model}/curves.pdf",
    "compare": "reports/{comparison}.html",
}
# Further outputs, by the name of the argument that stages write and read them as.
MORE_OUTPUTS = {
    "decode": {"attention": _DETAILS + "/{split}-attention.npz"},
    "score": {
        "per_image": "reports/{dataset}_{model}/per_image.json",
        "counts": _DETAILS + "/counts.npz",
    },
    "score_val": {"counts": _DETAILS + "/val-counts.npz"},
    "compare": {"table": "reports/{comparison}.csv", "latex": "reports/{comparison}.tex"},
}
SAVED = Path("work/saved")  # crops, rows, runs, captions: costly work that outlives its jobs
EVENTS = Path("logs/tensorboard")
FORCED = Path("work/forced")  # a file for each forced job, until its command has succeeded
MEMO = Path(".snakemake/showtell")  # only spares reading files again
RECORD = "work.json"


def patterns(rule: str) -> dict[str, str]:
    return {"out": OUTPUTS[rule]} | MORE_OUTPUTS.get(rule, {})


def output(rule: str, **wildcards: object) -> Path:
    return Path(OUTPUTS[rule].format(**wildcards))


def record_of(out: Path) -> Path:
    """Inside a folder, or hidden beside a file."""
    return out.with_name(f".{out.name}.{RECORD}") if out.suffix else out / RECORD


def saved(kind: str, dataset: str, name: str) -> Path:
    return SAVED / kind / dataset / name


def labeller(path: str | Path) -> tuple[str, str] | None:
    """The data set and the model, if this is where a model's predictions lie."""
    pattern = OUTPUTS["predictions"].format(dataset="([^/_]+)", model="([^/_]+)")
    found = re.search(f"(?:^|/){pattern}$", Path(path).as_posix())
    return (found[1], found[2]) if found else None
