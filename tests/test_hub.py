"""Hugging Face's cache is shared with other programs, which leave in it only what they read."""

import json
from pathlib import Path

import huggingface_hub
import pytest
import transformers

from showtell import ShowtellError
from showtell.nets.vectors import known_vectors
from showtell.pretrained.locate import locate

KINDS = [
    ({"model_type": "dinov2"}, "preprocessor_config.json"),
    ({"model_type": "siglip", "vision_config": {}}, "preprocessor_config.json"),
    ({"model_type": "bert", "vocab_size": 9}, "tokenizer.json"),
]


def mock_hub(monkeypatch, config, served):
    """A cache with a model's weights and config alone. Returns the list of network visits."""
    folder, visits = Path("snapshot"), []
    folder.mkdir()
    (folder / "model.safetensors").touch()
    (folder / "config.json").write_text(json.dumps(config))

    def snapshot_download(name, revision, allow_patterns, local_files_only):
        if not local_files_only:
            visits.append(name)
            for file in served:
                (folder / file).touch()
        return str(folder)  # as the real one does when it has no network

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    return visits


@pytest.mark.parametrize(("config", "needed"), KINDS)
def test_a_partly_cached_model_is_completed_once(monkeypatch, config, needed):
    visits = mock_hub(monkeypatch, config, [needed])
    assert all((locate("some/model") / needed).exists() for _ in "12")
    assert visits == ["some/model"]


@pytest.mark.parametrize(("config", "needed"), KINDS)
def test_what_cannot_be_completed_is_named(monkeypatch, config, needed):
    mock_hub(monkeypatch, config, ["tokenizer.json"] if "vision_config" in config else [])
    with pytest.raises(ShowtellError, match=f"lacks .*{Path(needed).stem}.*\n.*showtell fetch"):
        locate("some/model")


def test_a_timm_model_needs_no_more(monkeypatch):
    visits = mock_hub(monkeypatch, {"pretrained_cfg": {}}, [])
    assert (locate("some/model"), visits) == (Path("snapshot"), [])


def test_word_vectors_need_the_models_own_tokenizer():
    config = transformers.BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=7)
    transformers.BertModel(config).save_pretrained("bert")
    with pytest.raises(ShowtellError, match="with its tokenizer"):
        known_vectors(Path("bert"), ["dog", "cat"])
    Path("bert/vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ndog\ncat\n")
    found = known_vectors(Path("bert"), ["dog", "cat"])
    assert not found["dog"].allclose(found["cat"])
