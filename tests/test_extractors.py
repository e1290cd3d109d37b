import json
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from support import build, write_frcnn_weights, write_vgg19_weights
from torchvision.ops import box_iou
from torchvision.transforms import functional

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.config.data import Regions
from showtell.hardware.devices import CPU
from showtell.stages import fetch
from showtell.vision.detectors import Proposals
from showtell.vision.extractors import open_extractor
from showtell.vision.identity import identify
from showtell.vision.photos import load_photo
from showtell.vision.regions import choose

PHOTO = Image.fromarray(
    np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8)
).resize((400, 300))
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def extractor(**settings):
    return open_extractor(
        identify("x", Catalog({"extractors": {"x": settings}}).extractor("x")), CPU, Path("model")
    )


def rows_of(extract, photo=PHOTO):
    return extract([extract.prepare(photo)])[0]


def centre_pixels(resize=256, size=224):
    crop = functional.center_crop(
        functional.resize(PHOTO, resize, functional.InterpolationMode.BICUBIC), size
    )
    return functional.normalize(functional.to_tensor(crop), *IMAGENET)[None]


def assert_rows(found, expected, tolerance=0.02):
    expected = expected.detach().numpy()
    assert found.shape == expected.shape
    assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)


def test_vgg19_gives_conv5_4_of_the_centre_crop():
    layers = write_vgg19_weights(Path("vgg.pth"))
    rows = rows_of(extractor(base="vgg19", weights="vgg.pth"))
    assert rows["features"].shape == (196, 512)
    assert_rows(rows["features"], layers[:36](centre_pixels())[0].flatten(1).T)
    # 400 × 300 becomes 341 × 256, of which 224 × 224 are kept; a cell is 16 of those pixels.
    assert rows["boxes"][1].tolist() == pytest.approx([74 / 341, 16 / 256, 90 / 341, 32 / 256])


def test_wrong_or_missing_weights_are_never_replaced_by_random_ones(server):
    torch.save({"features.0.weight": torch.zeros(64, 3, 3, 3)}, "part.pth")
    for weights, message in (
        ("part.pth", r"not weights for torchvision's VGG-19: it lacks features\.0\.bias"),
        ("gone.pth", "no such weights"),
        (f"{server.url}/vgg.pth", "could not download"),
    ):
        with pytest.raises(ShowtellError, match=message):
            extractor(base="vgg19", weights=weights)


def test_a_timm_backbone_gets_its_own_preprocessing(backbone):
    import timm

    model = timm.create_model(f"local-dir:{backbone}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model.forward_features(transform(PHOTO)[None])[0].flatten(1).T
    assert_rows(rows_of(extractor(backbone=str(backbone)))["features"], expected)


def test_other_weights_make_another_extractor(backbone, tmp_path):
    import shutil

    shutil.copytree(backbone, "copy")
    first, second = (
        identify(n, Catalog({"extractors": {n: {"backbone": b}}}).extractor(n))
        for n, b in (("a", str(backbone)), ("b", "copy"))
    )
    assert first.key == second.key
    Path("copy/model.safetensors").write_bytes(b"other")
    with pytest.raises(ShowtellError, match="copy: these are not the weights"):
        open_extractor(second, CPU, Path("model"))


def test_the_bottom_up_rule():
    here, near, far = [0, 0, 10, 10], [0, 0, 10, 11], [50, 50, 60, 60]
    boxes = torch.tensor([here, near, near, far, [20, 20, 30, 30]]).float()[:, None].expand(5, 2, 4)
    scores = torch.tensor([[0.8, 0.0], [0.7, 0.3], [0.6, 0.1], [0.9, 0.0], [0.0, 0.1]])
    proposals = Proposals(torch.zeros(5, 1), scores, boxes)
    kept, classes, confidence = choose(proposals, Regions(least=1))
    # Proposal 1 loses its first class to proposal 0 but keeps its second; proposal 2 loses both.
    assert (kept.tolist(), classes.tolist()) == ([3, 0, 1], [0, 0, 1])
    assert confidence.tolist() == pytest.approx([0.9, 0.8, 0.3])
    assert choose(proposals, Regions(least=4))[0].tolist() == [3, 0, 1, 4]
    assert choose(proposals, Regions(least=1, most=2))[0].tolist() == [3, 0]


@pytest.mark.parametrize("seed", range(10))
def test_shared_boxes_are_chosen_as_in_andersons_loop_over_classes(seed):
    torch.manual_seed(seed)
    corners = 100 * torch.rand(60, 2)
    boxes = torch.cat([corners, corners + 60 * torch.rand(60, 2)], 1)
    boxes[0, 2] = boxes[0, 0]  # has no area
    scores = (seed * torch.randn(60, 20) / 3).softmax(1)  # under seed 0, all tie
    expected = torch.zeros(60)
    for of_class in scores.T:
        survivors = torchvision.ops.nms(boxes, of_class, 0.3)
        expected[survivors] = torch.maximum(expected[survivors], of_class[survivors])
    proposals = Proposals(torch.zeros(60, 1), scores, boxes[:, None])
    kept, _, confidence = choose(proposals, Regions(least=60))
    assert confidence.tolist() == expected[kept].tolist() == sorted(expected.tolist(), reverse=True)


def test_frcnn_rows_are_torchvisions_box_head_output():
    model = write_frcnn_weights(Path("frcnn.pth"), min_size=96, rpn_post_nms_top_n_test=30)
    detector = extractor(
        base="frcnn", weights="frcnn.pth", regions={"short_side": 96, "proposals": 30}
    )
    rows, seen = rows_of(detector), []
    model.roi_heads.box_head.register_forward_hook(lambda _, __, output: seen.append(output))
    model.roi_heads.score_thresh = 0
    with torch.no_grad():
        (found,) = model([functional.to_tensor(detector.prepare(PHOTO)["pixels"])])
    assert rows["features"].shape == (10, 1024)
    nearest = torch.cdist(torch.tensor(rows["features"]).float(), seen[0]).argmin(1)
    assert_rows(rows["features"], seen[0][nearest], 0.002)
    names = torchvision.models.detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    best = next(i for i, label in enumerate(found["labels"]) if names[label] != "N/A")
    assert rows["classes"][0].decode() == names[found["labels"][best]]
    assert rows["scores"][0] == pytest.approx(float(found["scores"][best]), rel=1e-3)
    assert rows["boxes"][0] * [128, 96, 128, 96] == pytest.approx(
        found["boxes"][best].numpy(), abs=0.1
    )

    detector.model.model.rpn.score_thresh = 2  # now nothing is even proposed
    nothing = rows_of(detector, Image.new("RGB", (1, 1)))
    assert len(nothing["features"]) == 1
    assert np.isfinite(nothing["features"]).all()


@pytest.mark.slow
def test_dinov2_rows_are_transformers_own_pooled_to_17():
    from transformers import AutoModel

    pixels = functional.to_tensor(PHOTO.resize((224, 224), Image.Resampling.BICUBIC))
    model = AutoModel.from_pretrained("facebook/dinov2-small")
    tokens = model(functional.normalize(pixels, *IMAGENET)[None]).last_hidden_state[0]
    expected = torch.cat([tokens[1:].view(4, 4, 4, 4, -1).mean((1, 3)).flatten(0, 1), tokens[:1]])
    rows = rows_of(extractor(base="dinov2-small"))
    assert_rows(rows["features"], expected, 0.002)
    assert rows["boxes"][[1, 16]].tolist() == [[0.25, 0, 0.5, 0.25], [0, 0, 1, 1]]
    assert_rows(
        rows_of(extractor(base="dinov2-small", precision="bfloat16"))["features"], expected, 0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_resnet_rows_are_timms_own(name):
    import timm

    model = timm.create_model(f"hf-hub:timm/{name}.a1_in1k", pretrained=True).eval()
    expected = model.forward_features(centre_pixels())[0].flatten(1).T
    assert_rows(rows_of(extractor(base=name))["features"], expected, 0.1)


@pytest.mark.slow
def test_a_siglip_architecture_gives_its_pooled_token():
    import transformers

    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    model = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=sizes, vision_config=sizes)
    )
    model.save_pretrained("siglip")
    own = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": {"height": 224, "width": 224}}
    Path("siglip/preprocessor_config.json").write_text(json.dumps(own))
    pixels = functional.to_tensor(PHOTO.resize((224, 224), Image.Resampling.BICUBIC))[None] * 2 - 1
    rows = rows_of(extractor(base="siglip-base", backbone="siglip"))["features"]
    assert len(rows) == 17
    assert_rows(rows[16:], model.eval().vision_model(pixels).pooler_output, 0.002)


@pytest.mark.slow
def test_detrs_boxes_sit_on_cocos_objects(data):
    truth = json.loads((data / "coco-mini/annotations/instances_val2017.json").read_text())
    names = {category["id"]: category["name"] for category in truth["categories"]}
    detector, hits = extractor(base="detr", regions={"short_side": 320}), []
    for image in truth["images"][:8]:
        rows = rows_of(detector, load_photo(data / "coco-mini/val2017" / image["file_name"]))
        name = rows["classes"][0].decode()
        objects = [a for a in truth["annotations"] if a["image_id"] == image["id"]]
        boxes = torch.tensor([a["bbox"] for a in objects if names[a["category_id"]] == name]).view(
            -1, 4
        )
        best = torch.tensor(rows["boxes"][:1] * ([image["width"], image["height"]] * 2))
        overlaps = box_iou(best, torchvision.ops.box_convert(boxes, "xywh", "xyxy"))
        hits.append(bool((overlaps > 0.5).any()))
    assert sum(hits) >= 7


SMALL = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def tried(**settings):
    own = Catalog({"extractors": {"x": settings}}).extractor("x")
    fetch.weights("x", own, None, Path("identity.json"))
    return rows_of(extractor(**settings))["features"]


@pytest.mark.slow
def test_a_clip_folder_as_transformers_5_saves_it():
    import transformers as t

    model = t.CLIPModel(t.CLIPConfig(text_config=SMALL, vision_config=SMALL)).eval()
    processor = t.CLIPProcessor(t.CLIPImageProcessor(), t.CLIPTokenizer())
    for part in (model, processor):
        part.save_pretrained("clip")
    assert not Path("clip/preprocessor_config.json").exists()
    pixels = processor.image_processor(PHOTO, return_tensors="pt").pixel_values
    assert_rows(tried(backbone="clip"), model.vision_model(pixels).last_hidden_state[0, 1:], 0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "config", "message"),
    [
        ("ViTMAE", SMALL, "masks or shuffles"),
        ("Siglip2Vision", SMALL, "no feature map.*spatial_shapes"),
    ],
)
def test_a_backbone_that_cannot_work_is_refused_on_one_picture(kind, config, message):
    import transformers as t

    getattr(t, f"{kind}Model")(getattr(t, f"{kind}Config")(**config)).save_pretrained("model")
    own = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    Path("model/preprocessor_config.json").write_text(json.dumps(own))
    with pytest.raises(ShowtellError, match=message):
        tried(backbone="model")


@pytest.mark.slow
def test_hieras_rows_are_in_the_pictures_order():
    import timm
    import transformers as t

    pixels = functional.to_tensor(PHOTO.resize((224, 224), Image.Resampling.BICUBIC))
    pixels, whole = functional.normalize(pixels, *IMAGENET)[None], {"fit": "whole"}
    model = t.HieraModel(t.HieraConfig(embed_dim=8, depths=[1] * 4)).eval()
    model.save_pretrained("theirs")
    own = dict(zip(("image_mean", "image_std"), IMAGENET, strict=True))
    Path("theirs/preprocessor_config.json").write_text(json.dumps(own))
    expected = model(pixels, output_hidden_states=True).reshaped_hidden_states[-1][0].flatten(0, 1)
    assert_rows(tried(backbone="theirs", crop=whole), expected)

    model = timm.create_model("hiera_tiny_224").eval()
    timm.models._hub.save_for_hf(model, "timms", safe_serialization=True)
    (expected,) = model.forward_intermediates(pixels, indices=1, intermediates_only=True)
    assert_rows(tried(backbone="timms", crop=whole), expected[0].flatten(1).T)


def test_a_timm_transformer_at_another_size():
    import timm

    timm.models._hub.save_for_hf(timm.create_model("test_vit"), "vit", safe_serialization=True)
    model = timm.create_model("local-dir:vit", pretrained=True, dynamic_img_size=True).eval()
    own = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    pixels = functional.to_tensor(PHOTO.resize((96, 96), Image.Resampling.BICUBIC))
    expected = model.forward_features(functional.normalize(pixels, *own)[None])[0, 1:]
    assert_rows(tried(backbone="vit", crop={"fit": "whole", "size": 96}), expected)


def test_nothing_is_cropped_before_its_backbone_has_been_tried(released):
    released.set(extractors={"tiny": {"crop": {"size": 48}}})
    Path("backbone/model.safetensors").write_bytes(b"damaged")
    with pytest.raises(ShowtellError, match=r"extractors\.tiny"):
        build("store")
    assert not any(Path("work/saved/crops/scenes").glob("*48*"))
