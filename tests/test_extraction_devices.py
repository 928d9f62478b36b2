"""Extraction on a GPU, with torch's fake tensors. They have a device, a type and a shape, but no values."""

import threading
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from humancog.core.config import FeatureConfig
from humancog.core.hardware import DTYPES, autocast
from humancog.features.detectors import Detector
from humancog.features.encoders import TextEncoder
from humancog.features.extractor import Extractor, Task
from humancog.features.rcnn import FasterRCNN
from humancog.features.regions import Detections

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
SIGLIP, RESNET, DETR = "google/siglip2-base-patch16-224", "timm/resnet18.a1_in1k", "facebook/detr-resnet-50"
CUP = Detections(np.float32([[0.1, 0.1, 0.3, 0.3]]), np.ones(1), ["cup"])
TASK = Task(Path(), (90, 60), "", {"person": (0.5, 0, 1, 1)}, "context", CUP, Image.new("RGB", (90, 60)))


def pixels(shape=(2, 64, 96, 3)):
    return torch.zeros(shape, dtype=torch.uint8)


@pytest.fixture
def on_fake_gpu():
    """Moves a loaded part to the fake GPU, and gives the types in which its products and convolutions then run."""
    mode, types = FakeTensorMode(allow_non_fake_inputs=True), set()

    def numpy(tensor):
        assert tensor.device == CPU and tensor.dtype != torch.bfloat16
        return np.ones(tensor.shape, str(tensor.dtype).removeprefix("torch."))

    def move(part):
        mode.__enter__()
        part.device = CUDA
        for module in part.model.modules():
            for held in module._parameters, module._buffers:
                held.update(
                    {n: torch.empty(t.shape, dtype=t.dtype, device=CUDA) for n, t in held.items() if t is not None}
                )
            # On fake tensors, autocast leaves a convolution with a named padding, such as SigLIP's first, in fp32.
            if isinstance(module, torch.nn.Linear | torch.nn.Conv2d) and getattr(module, "padding", 0) != "valid":
                module.register_forward_hook(lambda _, __, output: types.add((output.device.type, output.dtype)))
        cuda.start()
        return types

    cuda = patch.multiple(torch.cuda, is_available=lambda: True, is_bf16_supported=lambda *_, **__: True)
    no_driver = patch.multiple("torch._subclasses.fake_tensor", init_gpu_context=lambda device: None)
    with patch.object(FakeTensor, "numpy", numpy), patch.object(FakeTensorMode, "avoid_device_init", True), no_driver:
        yield move
    cuda.stop()
    mode.__exit__(None, None, None)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
class TestFakeCuda:
    @pytest.mark.parametrize("name, width", [(RESNET, 512), (SIGLIP, 768)])
    def test_regions(self, on_fake_gpu, precision, name, width):
        extractor = Extractor(FeatureConfig(detector="given", encoder=name, precision="fp32"), CPU)
        extractor.cfg = extractor.cfg.replace(precision=precision)
        shape = extractor._pixels([TASK])[0].shape
        extractor.device, extractor.on_gpu, types = CUDA, True, on_fake_gpu(extractor.encoder)
        made = extractor._encode([TASK], pixels(shape), None)
        assert [made[key].features.shape for key in ("person", "context")] == [(1, width), (2, width)]
        assert types == {("cuda", DTYPES[precision])}

    def test_prompts(self, on_fake_gpu, precision):
        encoder = TextEncoder(SIGLIP, precision, CPU)
        types = on_fake_gpu(encoder)
        assert encoder(["a hat", "a red hat"]).shape == (2, 768) and types == {("cuda", DTYPES[precision])}

    def test_detector(self, on_fake_gpu, precision):
        detector = Detector(DETR, 64, 0.2, CPU)
        types = on_fake_gpu(detector)
        with autocast(precision, CUDA), patch.object(detector, "processor") as processor:  # which needs values
            detector(pixels())
        output = processor.post_process_object_detection.call_args.args[0]
        assert (output.logits.device, output.pred_boxes.dtype, len(output.logits)) == (CPU, torch.float32, 2)
        assert types == {("cuda", DTYPES[precision])}

    def test_faster_rcnn_backbone(self, on_fake_gpu, precision):
        builder = "fasterrcnn_mobilenet_v3_large_320_fpn"
        model = torchvision.models.get_model(builder, weights=None, weights_backbone=None).eval()
        with patch("humancog.features.rcnn._load", lambda name: (model, [])):
            rcnn = FasterRCNN(f"torchvision/{builder}", 0.2, CPU)
        types = on_fake_gpu(rcnn)
        with autocast(precision, CUDA):
            maps = rcnn(pixels()).maps.values()
        assert {cells.dtype for cells in maps} == {torch.float32} and types == {("cuda", DTYPES[precision])}


def test_a_macs_gpu_is_called_from_one_thread_and_gets_no_doubles():
    cfg, threads, types = FeatureConfig(detector="given", encoder=RESNET, precision="fp32"), set(), set()
    with patch.object(torch.nn.Module, "to", lambda model, *_, **__: model):
        extractor = Extractor(cfg, torch.device("mps"))
    extractor.device = extractor.encoder.device = CPU  # which stands in for it from here on

    def note(model, inputs):
        threads.add(threading.get_ident())
        types.add(inputs[0].dtype)

    extractor.encoder.model.register_forward_pre_hook(note)
    with patch.object(extractor, "_batches", lambda tasks: [[task] for task in tasks]):
        assert len(list(extractor([TASK] * 4))) == 4
    assert threads == {extractor.device_thread.submit(threading.get_ident).result()} and types == {torch.float32}
