"""How well each metric agrees with Flickr8k's expert ratings, by Kendall's tau-c.

python benchmarks/agreement.py FLICKR8K_ROOT [--judge MODEL] [--precision bfloat16]
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torchmetrics.functional import kendall_rank_corrcoef

from showtell.config.choices import JUDGE
from showtell.config.metrics import DEFAULT_METRICS
from showtell.datasets.names import list_photos
from showtell.hardware.machine import usable_cpus
from showtell.io.progress import start_logging
from showtell.metrics.clipscore import Judge
from showtell.metrics.measurement import Evidence
from showtell.metrics.scores import Scores, score, statistics
from showtell.metrics.spice import spice_counts
from showtell.pretrained.locate import locate


def spice_in_rounds(scores: Scores, names: list[str], threads: int) -> np.ndarray:
    """One caption of each photo at a time, so that the references are parsed only once."""
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[name].append(place)
    references = [scores.sample.references[rows[0]] for rows in places.values()]
    counts = np.zeros((len(names), 2))
    for turn in range(max(map(len, places.values()))):
        chosen = [rows[turn % len(rows)] for rows in places.values()]
        counts[chosen] = spice_counts(
            [scores.sample.captions[i] for i in chosen], references, threads
        )[0]
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--judge", default=JUDGE)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--threads", type=int, default=usable_cpus())
    parser.add_argument("--metrics", nargs="+", default=[*DEFAULT_METRICS, "clipscore"])
    given = parser.parse_args()
    start_logging()

    def rows(name: str) -> list[list[str]]:
        return [line.split("\t") for line in next(given.root.rglob(name)).read_text().splitlines()]

    texts = dict(rows("Flickr8k.token.txt"))
    references = defaultdict(list)
    for key, text in texts.items():
        references[key.partition("#")[0]].append(text)
    # As in the papers: a photo's own captions are left out, and each of the three ratings counts.
    pairs = [r for r in rows("ExpertAnnotations.txt") if texts[r[1]] not in references[r[0]]]
    ratings = torch.tensor([float(rating) for row in pairs for rating in row[2:]])
    photos = {Path(name).name: path for name, path in list_photos([str(given.root)]).items()}
    names = [row[0] for row in pairs]
    judge = Judge(locate(given.judge), given.precision) if "clipscore" in given.metrics else None
    scores = score(
        [texts[row[1]] for row in pairs],
        [references[name] for name in names],
        set(given.metrics) - {"spice"},
        threads=given.threads,
        evidence=Evidence(names, photos=photos, judge=judge),
    )
    counts = scores.counts
    if "spice" in given.metrics:
        counts["SPICE"] = spice_in_rounds(scores, names, given.threads)
    print(f"{len(ratings)} ratings", *scores.warnings, sep="\n")
    for name, statistic in statistics(counts).items():
        values = torch.from_numpy(statistic.per_image).repeat_interleave(3)
        print(f"{name:13} {100 * kendall_rank_corrcoef(values, ratings, variant='c'):.1f}")


if __name__ == "__main__":
    main()
