"""The notice before a long run on a CPU."""

import re

import pytest
import torch
from support import fake_program
from torch.utils.flop_counter import FlopCounterMode

from showtell.config.catalog import Catalog
from showtell.config.model import Attend, Meshed
from showtell.nets.build import build_net
from showtell.nets.protocol import Captions, Images
from showtell.planning import checks, duration
from showtell.planning.plan import Plan
from showtell.vision import vg


def counted(work):
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


@pytest.mark.parametrize("network", [Meshed(), Meshed(connection="last", memory=0), Attend()])
def test_a_networks_operations_are_those_that_torch_counts(network):
    captions = Captions.pad([[[5] * 12] * 5]).to(torch.device("meta"))
    with torch.device("meta"):
        net = build_net(network, 2048, duration.VOCABULARY, None)
        images = Images(torch.zeros(1, 50, 2048), torch.ones(1, 50, dtype=torch.bool))
        expected = counted(lambda: net(images, captions))
    for_image, for_word = duration.forward_flops(network, 50, 2048)
    assert for_image + 60 * for_word == pytest.approx(expected, rel=0.05)


def test_so_are_those_of_the_papers_detector():
    with torch.device("meta"):
        body, head = vg._resnet(64)
        expected = counted(lambda: body(torch.zeros(1, 3, 600, 800)))
        expected += counted(lambda: head(torch.zeros(300, 1024, vg.POOLED, vg.POOLED)))
    assert duration.photo_flops(Catalog().extractor("vg")) == pytest.approx(expected, rel=0.05)


def notice(target, cores=8, **settings):
    plan = Plan(Catalog(settings))
    due = list(plan.due(plan.job_at(target), {}).values())
    return "".join(finding.detail for finding in checks.cpu_time(plan, due, cores))


def test_only_a_long_run_without_a_gpu_is_told_its_time(monkeypatch):
    monkeypatch.setenv("PATH", fake_program("nvidia-smi", "true"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    told = notice("reports/coco_m2.json")
    assert re.match(r"No GPU is used, so this takes about [\d.]+ days to [\d.]+ days on 8", told)
    # 123,287 photos of 1.92 TFLOP each, at 320 GFLOP/s.
    assert re.search(r"extract vg +8\.6 days", told)
    assert re.search(r"scst m2 +[\d.]+ (hours|minutes) an epoch, for 6 to 100 epochs", told)
    assert "17.1 days" in notice("reports/coco_m2.json", cores=4)
    assert not notice("reports/demo_m2-small.json", cores=1)

    fake_program("nvidia-smi", "echo A100, 580")
    assert not notice("reports/coco_m2.json")
    assert notice("reports/coco_m2.json", device="cpu") == told
