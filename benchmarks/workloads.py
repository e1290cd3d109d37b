"""The papers' workloads at their real sizes, on made-up inputs of fixed seed.

Each function sets one up and returns a call that does the work once.
"""

import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import Work

from showtell.config.catalog import Catalog
from showtell.config.data import Extractor
from showtell.datasets.words import EOS, SPECIALS, UNK
from showtell.hardware.kernels import for_inference, for_training
from showtell.io.files import write_json
from showtell.io.streams import prefetched
from showtell.model_folder.folder import Card
from showtell.nets.build import build_net
from showtell.nets.protocol import Images, Trainable
from showtell.search.beam import TopK, beam_search
from showtell.training import phases
from showtell.training.batches import Corpus, length_buckets
from showtell.training.loop import Trainer
from showtell.vision.grids import Grid
from showtell.vision.identity import ExtractorId
from showtell.vision.photos import load_photo
from showtell.vision.row_cache import RowCache
from showtell.vision.store import Store, write_store

SIDE = 2048
WORDS = 10_201
ROWS = {"m2": (50, 2048), "transformer": (50, 2048), "soft": (196, 512), "m2-small": (17, 384)}
SIZES = {"soft": {"network": {"lstm": 512}}}  # where they are not the preset's: sgrvinod's
SCRATCH = tempfile.TemporaryDirectory()


def product(device: torch.device, precision: str) -> Work:
    """Of two square matrices, by the fastest kernel that we know."""
    layer = for_inference(torch.nn.Linear(SIDE, SIDE), device, precision)
    x = torch.randn(SIDE, SIDE).to(layer.weight)
    return lambda: layer(x)


def settings_of(name: str, precision: str = "float32"):
    changes = {"train": {"precision": precision}} | SIZES.get(name, {})
    if Catalog().model(name).scst.epochs:
        changes["scst"] = {"precision": precision}
    return Catalog({"models": {name: changes}}).model(name)


def new_net(name: str) -> Trainable:
    torch.manual_seed(0)
    return build_net(settings_of(name).network, ROWS[name][1], WORDS)


def features(name: str, count: int) -> np.ndarray:
    return np.random.default_rng(0).random((count, *ROWS[name]), np.float32).astype(np.float16)


def search(name: str, count: int, device: torch.device, precision: str) -> Work:
    """Beam 5 for all 20 steps: no beam may end."""
    net = for_inference(new_net(name), device, precision)
    images = Images.pad(features(name, count)).to(device)
    options = {"count": count, "device": device, "beam": 5, "steps": 20}
    return lambda: beam_search(net, images, selector=TopK([UNK, EOS]), **options)


def made_up_corpus(images: int) -> Corpus:
    """Five captions an image, with COCO's lengths (10.5 words on average) and Zipf's words."""
    rng = np.random.default_rng(0)
    words = [*SPECIALS, *map(str, range(WORDS - len(SPECIALS)))]
    lengths = 8 + rng.negative_binomial(2, 2 / 4.5, (images, 5))
    ids = [[(4 + rng.zipf(1.3, n) % (WORDS - 4)).tolist() for n in row] for row in lengths]
    names = [*map(str, range(images))]
    captions = [[[*c, EOS] for c in row] for row in ids]
    texts = {
        n: [" ".join(words[i] for i in c) for c in row] for n, row in zip(names, ids, strict=True)
    }
    return Corpus(words, 53, "en", names, captions, length_buckets(captions), texts, names[:1])


def trainer_of(name: str, stage: str, device: torch.device, precision: str) -> Trainer:
    """The pipeline's own trainer, reading a store on disk."""
    corpus = made_up_corpus(400)
    path = Path(SCRATCH.name, "store.h5")
    rows = {"features": features(name, 1)[0], "boxes": np.zeros((ROWS[name][0], 4), np.float32)}
    arrays = ((n, rows | {"features": np.roll(rows["features"], int(n))}) for n in corpus.images)
    write_store(path, {n: n for n in corpus.images}, [ROWS[name][0]] * 400, arrays, ExtractorId())
    card = Card(settings=settings_of(name, precision), max_words=corpus.max_words)
    net = for_training(new_net(name), device)
    phase = {"xe": phases.cross_entropy, "scst": phases.self_critical}[stage]
    return Trainer(net, phase(net, card, corpus, Store(path)), path.with_suffix(".pt"), 1e9)


def training_step(name: str, stage: str, device: torch.device, precision: str) -> Work:
    """A new batch each time, since a repeated shape would flatter the kernels' caches."""
    trainer = trainer_of(name, stage, device, precision)
    steps = trainer.phase.batcher.epoch(0)
    if name == "soft":  # whole batches of 10 to 12 words
        steps = [step for step in steps if len(step) == 64]
    batches = [trainer.phase.load(step) for step in steps]
    batches = cycle(b for b in batches if name != "soft" or 11 <= b.captions.inputs.size(2) <= 13)
    return lambda: trainer.step(next(batches))


def photos(count: int) -> list[Path]:
    """JPEGs of COCO's size."""
    rng = np.random.default_rng(0)
    paths = [Path(SCRATCH.name, f"{n}.jpg") for n in range(count)]
    for path in paths:
        Image.fromarray(rng.integers(256, size=(120, 160, 3), dtype=np.uint8)).resize(
            (640, 480)
        ).save(path)
    return paths


def weights_of(name: str) -> Path:
    """Random ones: speed does not depend on the values, and a GPU machine may have no network."""
    torch.manual_seed(0)
    if name != "vgg19":
        import transformers as t

        t.logging.disable_progress_bar()
        t.logging.set_verbosity_error()
        if name == "dinov2-small":
            sizes = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518}
            model = t.Dinov2Model(t.Dinov2Config(patch_size=14, **sizes))
        else:  # its text tower is not run
            model = t.SiglipModel(t.SiglipConfig(text_config={"num_hidden_layers": 1}))
        model.save_pretrained(path := Path(SCRATCH.name, name))
        write_json(
            path / "preprocessor_config.json", {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
        )
        return path
    from torchvision.models import vgg

    path = Path(SCRATCH.name, "vgg19.pth")
    torch.save(vgg.make_layers(vgg.cfgs["E"]).state_dict(prefix="features."), path)
    return path


def extraction(name: str, count: int, device: torch.device, precision: str) -> Work:
    """From JPEG to store as the stages do it: cached crops, cached rows, then the store."""
    settings: Extractor = Catalog({"extractors": {name: {"precision": precision}}}).extractor(name)
    grid = Grid(settings, weights_of(name), device)
    paths = {p.stem: p for p in photos(count)}

    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            crops = RowCache(Path(folder, "crops"))
            rows = RowCache(Path(folder, "rows"))
            crops.add(
                prefetched(lambda n: (n, grid.prepare(load_photo(paths[n]))), paths, threads=2)
            )
            taken = dict(crops.take(paths))
            rows.add(zip(taken, grid([*taken.values()]), strict=True))
            rows.gather({n: n for n in paths}, ExtractorId(), Path(folder, "store.h5"))

    return work
