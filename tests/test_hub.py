"""Hugging Face's cache is shared with other programs, which leave in it only what they read."""

import shutil
import socket
from pathlib import Path

import huggingface_hub
import pytest
import transformers
from huggingface_hub import constants
from support import save_model

from showtell import ShowtellError
from showtell.io.files import read_json, write_json
from showtell.nets.vectors import known_vectors
from showtell.pretrained.locate import locate, pin

KINDS = [
    ({"model_type": "dinov2"}, "preprocessor_config.json"),
    ({"model_type": "siglip", "vision_config": {}}, "preprocessor_config.json"),
    ({"model_type": "bert", "vocab_size": 9}, "tokenizer.json"),
]


@pytest.fixture
def hub(server, monkeypatch, tmp_path):
    """Serves a model on loopback. The cache has its weights and config alone."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", server.url)
    template = server.url + "/{repo_id}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    def serve(config, more):
        files = {"config.json": config, "model.safetensors": 1} | dict.fromkeys(more, 2)
        about = {"id": "some/model", "siblings": [{"rfilename": name} for name in files]}
        write_json(server.folder / "api/models/some/model", about)
        for name, content in files.items():
            write_json(server.folder / "some/model" / name, {} if content == 2 else content)
        for name in ("config.json", "model.safetensors"):
            huggingface_hub.hf_hub_download("some/model", name)
        server.requests.clear()

    return serve


@pytest.mark.parametrize(("config", "needed"), KINDS)
def test_a_partly_cached_model_is_completed_once(hub, server, config, needed):
    hub(config, [needed, "pytorch_model.bin", "data_config.json"])
    folder = locate("some/model")
    assert {file.name for file in folder.iterdir()} == {"config.json", "model.safetensors", needed}
    server.requests.clear()
    assert (locate("some/model"), server.requests) == (folder, [])


@pytest.mark.parametrize(("config", "needed"), KINDS)
def test_what_cannot_be_completed_is_named(hub, config, needed):
    hub(config, ["tokenizer.json"] if "vision_config" in config else [])
    with pytest.raises(ShowtellError, match=f"lacks .*{Path(needed).stem}.*\n.*showtell fetch"):
        locate("some/model")


def test_an_interrupted_download_of_sharded_weights_is_completed(hub):
    first, second = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))
    hub({"pretrained_cfg": {}}, [first, second])
    (locate("some/model") / "model.safetensors").rename(locate("some/model") / first)
    assert (locate("some/model") / second).exists()


def test_a_timm_model_needs_no_more(hub, server):
    hub({"pretrained_cfg": {}}, [])
    assert (locate("some/model").name, server.requests) == ("c" * 40, [])


def test_a_hub_that_hangs_is_given_up(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        with pytest.raises(ShowtellError, match="did not answer in time"):
            locate("some/model")


def test_word_vectors_need_the_models_own_tokenizer():
    config = transformers.BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=7)
    transformers.BertModel(config).save_pretrained("bert")
    with pytest.raises(ShowtellError, match="with its tokenizer"):
        known_vectors(Path("bert"), ["dog", "cat"])
    Path("bert/vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ndog\ncat\n")
    found = known_vectors(Path("bert"), ["dog", "cat"])
    assert not found["dog"].allclose(found["cat"])


def test_the_visual_genome_detector_has_a_config_of_its_own_kind(hub, server):
    name = "unc-nlp/frcnn-vg-finetuned"
    files = ["config.yaml", "pytorch_model.bin"]
    about = {"id": name, "siblings": [{"rfilename": file} for file in files]}
    write_json(server.folder / "api/models" / name, about)
    for file in files:
        write_json(server.folder / name / file, file)
    folder = locate(name)
    assert sorted(file.name for file in folder.iterdir()) == files
    assert locate(name, offline=True) == locate(name, folder.name, offline=True) == folder


@pytest.mark.parametrize("place", ["sent", "models/coco_m2"])
def test_fetch_takes_a_model_folder_from_another_machine(hub, server, cli, place):
    hub({"model_type": "dinov2"}, ["preprocessor_config.json"])
    pinned = dict(zip(("weights", "sha256", "commit"), pin("some/model"), strict=True))
    about = server.folder / "api/models/some/model"
    listing = read_json(about)
    about.unlink()
    write_json(about / "revision" / pinned["commit"], listing)
    save_model(Path(place), extractor=pinned)
    shutil.rmtree(constants.HF_HUB_CACHE)

    assert "leave out -n" in cli("fetch", Path(place).absolute(), "-n").err
    assert cli("fetch", place).code == 0
    assert locate("some/model", pinned["commit"], offline=True).name == pinned["commit"]
