"""Where each piece of work lies."""

import re
from functools import cache
from pathlib import Path

from showtell.config.catalog import NAME

# Each rule's output, for code that runs without Snakemake. A test keeps the rules the same.
# Several models can share a job that is named by its {key}.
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
    "try_detector": "work/{dataset}/tried/{extractor}.json",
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
    "unseen": "work/{dataset}/unseen/{extractor}.json",
    "evidence": "work/{dataset}/evidence/{split}.json",
    "model": "models/{dataset}_{model}",
    # A report's details are not under work/, because users may delete that.
    "decode": "reports/{dataset}_{model}/details/{split}.json",
    "predictions": "reports/{dataset}_{model}/predictions.json",
    "spice_jars": "work/spice.json",
    "score": "reports/{dataset}_{model}.json",
    "score_val": "reports/{dataset}_{model}/val.json",
    "page": "reports/{dataset}_{model}.html",
    "curves": "reports/{dataset}_{model}/curves.pdf",
    "compare": "reports/{comparison}.html",
    "audit": "reports/{dataset}/audit.html",
}
# Further outputs, by the name of the argument that stages write and read them as.
MORE_OUTPUTS = {
    "decode": {"attention": "reports/{dataset}_{model}/details/{split}-attention.npz"},
    "score": {
        "per_image": "reports/{dataset}_{model}/per_image.json",
        "counts": "reports/{dataset}_{model}/details/counts.npz",
    },
    "score_val": {"counts": "reports/{dataset}_{model}/details/val-counts.npz"},
    "compare": {"table": "reports/{comparison}.csv", "latex": "reports/{comparison}.tex"},
    "audit": {"table": "reports/{dataset}/audit.csv"},
}
WILDCARDS = {
    "dataset": NAME,
    "extractor": NAME,
    "model": NAME,
    "comparison": NAME,
    "kind": "datasets|extractors",
    "owner": "[^/]+",
    "file": "[^/]+",
    "crop": "[^/]+",
    "key": "[0-9a-f]+",
    "seed": "[0-9]+",
    "shard": "[0-9]+-of-[0-9]+",
    "split": "val|test",
}
SAVED = Path("work/saved")  # crops, rows, runs, captions: costly work that outlives its jobs
EVENTS = Path("logs/tensorboard")
FORCED = Path("work/forced")  # a file for each forced job, until its command has succeeded
MEMO = Path(".snakemake/showtell")  # may be deleted between runs; no result rests on it
RECORD = "work.json"


def patterns(rule: str) -> dict[str, str]:
    return {"out": OUTPUTS[rule]} | MORE_OUTPUTS.get(rule, {})


def output(rule: str, **wildcards: object) -> Path:
    return Path(OUTPUTS[rule].format(**wildcards))


def rule_of(path: str | Path) -> tuple[str, dict[str, str]] | None:
    """The rule and the wildcards that give this output, if any do."""
    text = Path(path).as_posix()
    for rule in OUTPUTS:
        for pattern in patterns(rule).values():
            if match := _as_regex(pattern).fullmatch(text):
                return rule, match.groupdict()
    return None


@cache
def _as_regex(pattern: str) -> re.Pattern[str]:
    groups = {name: f"(?P<{name}>{allowed})" for name, allowed in WILDCARDS.items()}
    return re.compile(pattern.replace(".", r"\.").format(**groups))


def record_of(out: Path) -> Path:
    """A folder holds its record. A file has it hidden beside it."""
    return out.with_name(f".{out.name}.{RECORD}") if out.suffix else out / RECORD


def saved(kind: str, dataset: str, name: str) -> Path:
    return SAVED / kind / dataset / name


def labeller(path: str | Path) -> tuple[str, str] | None:
    """The data set and the model, if this is where a model's predictions lie, in any folder."""
    pattern = OUTPUTS["predictions"].format(dataset="([^/_]+)", model="([^/_]+)")
    match = re.search(f"(?:^|/){pattern}$", Path(path).as_posix())
    return (match[1], match[2]) if match else None
