"""Each system's forward pass on a GPU, with torch's fake tensors, which have a device, a type and a shape only.

So a tensor left on the CPU, a mix of types, or a step that would make the CPU wait for a value, fails here.
"""

from unittest.mock import patch

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.modules.module import register_module_forward_hook
from transformers import AutoTokenizer, BertConfig, BertModel

from humancog.core.declaring import declared
from humancog.core.hardware import DTYPES, autocast
from humancog.data.demo import running_example
from humancog.evaluation.inference import prepare
from humancog.features.pretrained import load
from humancog.systems.registry import preset_config, systems

CUDA = torch.device("cuda", 0)
CANNOT = {
    "ban-lstm": "torch's packed sequences need values",
    "vlm": "it needs values, to find its pictures' tokens",
    "served": "it has no forward pass",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    tokenizer = load(AutoTokenizer, preset_config("context", "demo").bert)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    BertModel(BertConfig(**sizes)).save_pretrained(folder / "bert")
    tokenizer.save_pretrained(folder / "bert")
    return folder


@pytest.fixture(scope="module", params=sorted(systems().keys() - CANNOT.keys()))
def on_fake_gpu(request, folder):
    """A tiny system and a batch, both on the fake GPU, and the mode to run them in."""
    kind, street = systems()[request.param], running_example(folder / request.param)
    tiny = {"store": str(folder), "bert": str(folder / "bert"), "width": 16, "dropout": 0.1, "feature_dropout": 0.1}
    cfg = preset_config(request.param, "demo", **{name: tiny[name] for name in tiny.keys() & declared(kind.Config)})
    examples = prepare([street.sample] * 2, street.images, cfg)
    system = kind.start(cfg, examples)
    system.precompute(examples)
    batch, mode = system.collate(examples, [1, 2]), FakeTensorMode(allow_non_fake_inputs=True)
    with mode:
        for module in system.modules():
            for name, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
                fake = torch.empty(tensor.shape, dtype=tensor.dtype, device=CUDA)
                setattr(module, name, torch.nn.Parameter(fake) if isinstance(tensor, torch.nn.Parameter) else fake)
        return system, batch.to(CUDA), mode


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("training", [False, True], ids=["predicting", "training"])
def test_the_forward_pass(on_fake_gpu, precision, training):
    (system, batch, mode), types = on_fake_gpu, set()

    def note(module, inputs, output):
        if isinstance(module, torch.nn.Linear):
            types.add(output.dtype)

    cuda = patch.multiple(torch.cuda, is_available=lambda: True, is_bf16_supported=lambda *_, **__: True)
    # VILLA asks for a gradient within its forward pass, and a backward pass needs a real driver.
    gradients = patch("torch.autograd.grad", lambda loss, inputs, **_: tuple(map(torch.ones_like, inputs)))
    with mode, cuda, gradients, autocast(precision, CUDA), register_module_forward_hook(note):
        output = system.train(training)(batch)

    assert (output.scores.device, output.scores.dtype, output.scores.shape) == (CUDA, torch.float32, (4, 3))
    in_full = system.cfg.model == "sense" and not training  # its small scorer stays in fp32
    assert (DTYPES[precision] in types) == (system.learns and not in_full)
    if training and system.learns:
        assert (output.loss.device, output.loss.dtype, output.loss.requires_grad) == (CUDA, torch.float32, True)
