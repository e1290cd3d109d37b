"""The papers' own figures, to set beside ours, and why the two are not the same experiment."""

from typing import Any, NamedTuple

# Show, Attend and Tell's BLEU has no brevity penalty.
_ATTEND = {
    ("flickr8k", "soft"): (0.670, 0.448, 0.299, 0.195, 0.1893),
    ("flickr8k", "hard"): (0.670, 0.457, 0.314, 0.213, 0.2030),
    ("flickr30k", "soft"): (0.667, 0.434, 0.288, 0.191, 0.1849),
    ("flickr30k", "hard"): (0.669, 0.439, 0.296, 0.199, 0.1846),
    ("coco", "soft"): (0.707, 0.492, 0.344, 0.243, 0.2390),
    ("coco", "hard"): (0.718, 0.504, 0.357, 0.250, 0.2304),
}
_MESHED = {"Bleu_1": 0.808, "Bleu_4": 0.391, "METEOR": 0.292, "ROUGE_L": 0.586, "CIDEr": 1.312}
_MESHED["SPICE"] = 0.226


class PaperRow(NamedTuple):
    title: str
    metrics: dict[str, float]
    caveats: list[str]


def paper_row(report: dict[str, Any]) -> PaperRow | None:
    if not (networks := report["provenance"]["networks"]):
        return None
    settings = networks[0]["settings"]
    extractor = networks[0]["extractor"]["name"]
    network = settings["network"]
    dataset = report["dataset"]
    caveats = []
    if len(networks) > 1:
        caveats.append("This is an ensemble; the paper's row is one model.")
    if network["kind"] == "meshed" and dataset == "coco":
        if networks[0]["extractor"].get("settings", {}).get("detector") == "vg":
            caveats.append("The paper reads Anderson's own features; these come from a port.")
        elif extractor != "bottom-up":
            caveats.append(f"The paper reads Visual Genome features; this model reads {extractor}.")
        if not settings["scst"]["epochs"]:
            caveats.append("The paper's model had self-critical training; this one had none.")
        elif settings["scst"]["reward_end"]:
            caveats.append(
                "The paper's reward has no end token, which can gain up to 4 points of CIDEr."
            )
        caveats.append("People who retrain the authors' code report CIDEr 128 to 131.")
        return PaperRow("Meshed-Memory Transformer", _MESHED, caveats)
    attention = network.get("attention", "soft")
    if not (figures := _ATTEND.get((dataset, attention))):
        return None
    caveats.append("The paper's BLEU has no brevity penalty: compare it with ours without one.")
    if extractor != "vgg19":
        caveats.append(f"The paper reads VGG-19 features of 2014; this model reads {extractor}.")
    if network["kind"] == "own":
        caveats.append("This model is a network of your own.")
    elif network["kind"] == "meshed":
        caveats.append("This model is a Transformer; the M2 paper has no row for this data set.")
    names = ("Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "METEOR")
    return PaperRow(
        f"Show, Attend and Tell, {attention}", dict(zip(names, figures, strict=True)), caveats
    )
