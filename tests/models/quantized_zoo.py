"""Real architectures, quantized in PyTorch and calibrated on noise."""

import copy

import torch
import torch.ao.quantization as tq

VISION = ("resnet18", "mobilenet_v2", "mobilenet_v3_large", "googlenet")
NAMES = (*VISION, "bert")


def build(name):
    """The float model, the quantized one, and their inputs."""
    torch.manual_seed(0)
    return _bert() if name == "bert" else _vision(name)


def _vision(name):
    from torchvision.models import quantization

    options = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
    model = getattr(quantization, name)(**options)
    images = torch.randn(2, 3, 224, 224)
    # Without true statistics, the signal of an untrained network dies out.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        model.train()(images)
    quantized = copy.deepcopy(model.eval())
    quantized.fuse_model()
    quantized.qconfig = tq.QConfig(
        activation=tq.MinMaxObserver.with_args(quant_min=0, quant_max=127),
        weight=tq.default_per_channel_weight_observer,
    )
    tq.prepare(quantized, inplace=True)
    with torch.no_grad():
        quantized(images)
    return model, tq.convert(quantized, inplace=True), (images[:1],)


def _bert():
    from transformers import BertConfig, BertModel

    model = BertModel(BertConfig()).eval()
    spec = {
        torch.nn.Linear: tq.default_dynamic_qconfig,
        torch.nn.Embedding: tq.float_qparams_weight_only_qconfig,
    }
    return model, tq.quantize_dynamic(model, spec), (torch.randint(1000, 30000, (1, 128)),)
