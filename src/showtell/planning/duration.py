"""About how long a run's heavy jobs will take on a CPU, from a count of their operations."""

from collections import defaultdict

from showtell.cache.jobs import Job
from showtell.config.catalog import Catalog
from showtell.config.data import Extractor
from showtell.config.model import Attend, Meshed, Model, NetworkSettings, epoch_count
from showtell.errors import counted
from showtell.planning import data
from showtell.planning.rehearsal import in_words
from showtell.vision.identity import WIDTHS

GFLOPS_A_CORE = 40  # a server's core of today does up to twice that, and an old laptop's half
LONG = 4 * 3600  # seconds, below which nothing is said
BACKWARD = 3  # a training step costs this many forward passes

# The captions may be yet to come, so they are taken to be like COCO's.
TRAINING_SHARE = 0.9
CAPTIONS = 5
WORDS = 12  # with the end token
VOCABULARY = 10_000

# GFLOP for a crop of 224 by 224 pixels, by a part of the backbone's name.
BACKBONES = {"vgg19": 39, "resnet18": 3.6, "resnet50": 8.2, "small": 12}
OTHER_BACKBONE = 35  # a ViT-B/16
# GFLOP for a photo of 600 by 800 pixels, and for each proposal.
DETECTORS = {"vg": (150, 5.9), "detectron2": (170, 1.5), "frcnn": (180, 0.03), "detr": (95, 0)}


def time_on_cpu(catalog: Catalog, due: list[Job], cores: int) -> str | None:
    """None, unless it is many hours."""
    rate = 1e9 * GFLOPS_A_CORE * cores
    extraction = defaultdict[str, float](float)  # seconds, by extractor
    lines = []
    least = 0.0
    most = 0.0
    for job in due:
        if job.rule in ("extract_grid", "extract_regions"):
            name = job.wildcards["extractor"]
            shards = int(job.wildcards["shard"].split("-of-")[1])
            photos = data.size(catalog, job.wildcards["dataset"]) / shards
            extraction[name] += photos * photo_flops(catalog.extractor(name)) / rate
        elif job.rule in ("train", "scst"):
            flops, fewest, epochs = _training(catalog, job)
            epoch = flops / rate
            count = f"{fewest} to {epochs} epochs" if fewest < epochs else counted(epochs, "epoch")
            name = f"{job.rule} {job.options['name']}"
            lines.append(f"  {name:24} {in_words(epoch)} an epoch, for {count}")
            least += fewest * epoch
            most += epochs * epoch
    extracting = sum(extraction.values())
    if extracting + most < LONG:
        return None
    low = in_words(extracting + least)
    high = in_words(extracting + most)
    total = low if low == high else f"{low} to {high}"
    return "\n".join(
        [
            f"No GPU is used, so this takes about {total} on {counted(cores, 'core')}:",
            *(f"  {'extract ' + name:24} {in_words(taken)}" for name, taken in extraction.items()),
            *lines,
            f"That is a count of operations, at {GFLOPS_A_CORE} GFLOP/s a core and for captions "
            "like COCO's, so it may be off by a factor of three. It leaves out downloads, "
            "decoding and scoring, and counts work that is already saved. A rehearsal, on a data "
            "set with `limit: 500`, measures the time.",
        ]
    )


def photo_flops(extractor: Extractor) -> float:
    if extractor.detector:
        for_photo, for_proposal = DETECTORS[extractor.detector]
        area = (extractor.regions.short_side / 600) ** 2
        return 1e9 * (area * for_photo + extractor.regions.proposals * for_proposal)
    known = (cost for name, cost in BACKBONES.items() if name in str(extractor.backbone))
    area = (extractor.crop.size / 224) ** 2 if extractor.crop else 1
    return 1e9 * area * next(known, OTHER_BACKBONE)


def _training(catalog: Catalog, job: Job) -> tuple[float, int, int]:
    """The operations of an epoch, and the fewest and the most epochs."""
    dataset = job.wildcards["dataset"]
    model = catalog.model(job.options["name"], dataset)
    images = TRAINING_SHARE * data.size(catalog, dataset)
    for_image, for_word = forward_flops(model.network, *_rows_and_width(catalog, model))
    if job.rule == "scst":
        search = for_image + model.scst.beam * WORDS * for_word
        flops = (1 + BACKWARD) * search
        epochs = model.scst.epochs
        patience = model.scst.patience
    else:
        encodings = 1 if model.train.batching == "image" else CAPTIONS
        flops = BACKWARD * (encodings * for_image + CAPTIONS * WORDS * for_word)
        epochs = epoch_count(model.train.epochs, max(1, images * CAPTIONS / model.train.batch))
        patience = model.train.patience
    return images * flops, min(epochs, patience + 1) if patience else epochs, epochs


def _rows_and_width(catalog: Catalog, model: Model) -> tuple[int, int]:
    extractor = catalog.extractor(str(model.extractor))
    if extractor.backbone:
        return (extractor.grid or 14) ** 2, WIDTHS.get(extractor.backbone, 768)
    rows = (model.network.rows if model.network else None) or 50
    return rows, WIDTHS.get(str(extractor.detector), 2048)


def forward_flops(network: NetworkSettings | None, rows: int, features: int) -> tuple[int, int]:
    """For an image, and for each word. A user's network is taken to be like the paper's M2."""
    if isinstance(network, Attend):
        inner = network.attention_width
        for_image = rows * (features + inner) * inner + features * (features + 2 * network.lstm)
        for_word = (
            4 * network.lstm * (network.lstm + network.embedding + features)
            + network.embedding * (network.lstm + features + VOCABULARY)
            + network.lstm * inner
            + rows * (inner + features)
        )
        return 2 * for_image, 2 * for_word

    meshed = network if isinstance(network, Meshed) else Meshed()
    width = meshed.width
    gated = meshed.connection in ("sigmoid", "softmax")
    levels = meshed.encoder_layers if gated else 1
    feed_forward = 2 * width * meshed.feedforward
    encoder_layer = 4 * width**2 + feed_forward + 2 * width * (rows + meshed.memory)
    image_keys = meshed.decoder_layers * levels * 2 * width**2
    for_image = rows * (features * width + meshed.encoder_layers * encoder_layer + image_keys)
    for_level = (3 if gated else 1) * width**2 + 2 * width * rows
    decoder_layer = 5 * width**2 + levels * for_level + feed_forward
    for_word = meshed.decoder_layers * decoder_layer + width * VOCABULARY
    return 2 * for_image, 2 * for_word
