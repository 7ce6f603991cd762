"""One small model from each of many families, with random weights, so nothing is downloaded.

`build(name)` gives a case as the zoo does. Needs timm, transformers and torchvision.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from zoo import Case, _batched, _disturb

# Each is from another module of timm. The number is the side of the image.
TIMM = {
    "beit_base_patch16_224": 224, "botnet26t_256": 256, "cait_xxs24_224": 224,
    "coat_lite_tiny": 224, "convit_tiny": 224, "convmixer_768_32": 56, "convnextv2_atto": 64,
    "crossvit_tiny_240": 240, "cs3darknet_s": 64, "davit_tiny": 96,
    "deit_tiny_distilled_patch16_224": 224, "densenet121": 64, "dla46_c": 64, "dpn48b": 64,
    "edgenext_xx_small": 64, "efficientformer_l1": 224, "efficientformerv2_s0": 224,
    "efficientnet_lite0": 64, "efficientvit_b0": 64, "efficientvit_m0": 224,
    "eva02_tiny_patch14_224": 224, "fastvit_t8": 64, "focalnet_tiny_srf": 64,
    "gcvit_xxtiny": 224, "ghostnet_050": 64, "hgnetv2_b0": 64, "hiera_tiny_224": 224,
    "hrnet_w18_small": 64, "inception_next_atto": 64, "inception_v3": 96, "levit_128s": 224,
    "mambaout_femto": 64, "maxvit_rmlp_pico_rw_256": 256, "mixer_s32_224": 224,
    "mobilenetv4_conv_small": 64, "mobileone_s0": 64, "mobilevit_xxs": 64, "mvitv2_tiny": 224,
    "nest_tiny": 224, "nf_regnet_b0": 64, "pit_ti_224": 224, "poolformer_s12": 64,
    "pvt_v2_b0": 64, "regnety_002": 64, "repghostnet_050": 64, "repvit_m0_9": 64,
    "res2net50_48w_2s": 64, "resnest14d": 64, "resnetv2_18": 64, "rexnet_100": 64,
    "seresnet18": 64, "skresnet18": 64, "starnet_s050": 64, "swinv2_tiny_window8_256": 256,
    "tiny_vit_5m_224": 224, "twins_svt_small": 224, "vit_tiny_patch16_224": 224,
    "volo_d1_224": 224, "ese_vovnet19b_slim_dw": 64, "xcit_nano_12_p16_224": 64,
}  # fmt: skip

# A configuration takes those of these settings that it has.
TINY = {
    "vocab_size": 99, "hidden_size": 32, "embedding_size": 16, "intermediate_size": 48,
    "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8,
    "max_position_embeddings": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
    "decoder_start_token_id": 1, "hidden_dim": 48, "ffn_dim": 48, "word_embed_proj_dim": 32,
    "d_kv": 8, "d_ff": 48, "num_decoder_layers": 2, "decoder_layers": 2,
    "decoder_attention_heads": 4, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "rotary_dim": 4,
    "sliding_window": 6, "image_size": 32, "patch_size": 8, "use_cache": False,
}  # fmt: skip

TEXT = [
    "AlbertModel", "BertModel", "BloomForCausalLM", "CLIPTextModel", "DebertaV2Model",
    "DistilBertModel", "ElectraModel", "FalconForCausalLM", "Gemma2ForCausalLM",
    "GPT2LMHeadModel", "GPTJForCausalLM", "GPTNeoXForCausalLM", "LlamaForCausalLM",
    "MistralForCausalLM", "MixtralForCausalLM", "ModernBertModel", "MPNetModel", "OPTForCausalLM",
    "Phi3ForCausalLM", "Qwen3ForCausalLM", "RobertaModel",
]  # fmt: skip
TEXT_TO_TEXT = ["BartForConditionalGeneration", "T5ForConditionalGeneration"]
VISION = {
    "BeitModel": {},
    "SegformerForSemanticSegmentation": {
        "depths": [1, 1, 1, 1],
        "num_attention_heads": [1, 2, 5, 8],
    },
    "SiglipVisionModel": {},
    "Swin2SRModel": {"embed_dim": 12, "depths": [2], "num_heads": [2], "patch_size": 1},
    "YolosForObjectDetection": {"image_size": [32, 48], "num_detection_tokens": 5},
}
AUDIO = {
    "Wav2Vec2ForCTC": {"conv_dim": [16] * 7},
    "WavLMModel": {"conv_dim": [16] * 7},
}

SEGMENTERS = ["deeplabv3_mobilenet_v3_large", "fcn_resnet50", "lraspp_mobilenet_v3_large"]
FEW_PROPOSALS = {"rpn_post_nms_top_n_test": 20, "box_detections_per_img": 5, "box_score_thresh": 0}
RESIZED = {"min_size": 96, "max_size": 128}
DETECTORS = {
    "fasterrcnn_mobilenet_v3_large_fpn": {**RESIZED, **FEW_PROPOSALS},
    "fcos_resnet50_fpn": {**RESIZED, "score_thresh": 0, "detections_per_img": 5},
    "keypointrcnn_resnet50_fpn": {**RESIZED, **FEW_PROPOSALS},
    "maskrcnn_resnet50_fpn": {**RESIZED, **FEW_PROPOSALS},
    "retinanet_resnet50_fpn": {**RESIZED, "score_thresh": 0, "detections_per_img": 5},
    "ssdlite320_mobilenet_v3_large": {"detections_per_img": 5},
}


def _shorten(module: nn.Module) -> None:
    """Keeps two of each run of like blocks. Those with few parameters may be heads or branches."""

    def layout(block: nn.Module) -> list[Any]:
        return [type(block), *(parameter.shape for parameter in block.parameters())]

    if isinstance(module, nn.Sequential | nn.ModuleList):
        layouts = [layout(block) for block in module]
        for index in reversed(range(2, len(layouts))):
            if (
                len(layouts[index]) > 5
                and layouts[index] == layouts[index - 1] == layouts[index - 2]
            ):
                del module[index]
    for child in module.children():
        _shorten(child)


@torch.no_grad()
def _calibrate(module: nn.Module, images: Tensor) -> None:
    """With BatchNorm's fresh statistics, a deep network's outputs vanish or explode."""
    module.eval()
    for norm in module.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            norm.train()
            norm.momentum = 1.0
    module(images)


def _timm(name: str) -> Case:
    import timm

    model = timm.create_model(name, num_classes=10)
    # A head that starts at or near zero would hide all that comes before it.
    head = model.get_classifier()
    if isinstance(head, nn.Linear) and head.weight.abs().max() < 1e-3:
        head.reset_parameters()
    shorter = copy.deepcopy(model.eval())
    _shorten(shorter)
    # Some concatenate the results of all their blocks, and so need them all.
    with contextlib.suppress(RuntimeError, IndexError), torch.no_grad():
        shorter(torch.zeros(1, 3, TIMM[name], TIMM[name]))
        model = shorter
    return _batched(model, "image", 3, TIMM[name], TIMM[name])


def tiny_transformer(architecture: str, **settings: Any) -> nn.Module:
    import transformers

    model_class = getattr(transformers, architecture)
    defaults = model_class.config_class()
    known = defaults.to_dict()
    renamed = {defaults.attribute_map.get(key, key): value for key, value in TINY.items()}
    tiny = {key: value for key, value in renamed.items() if key in known}
    return model_class(model_class.config_class(**{**tiny, **settings}))


class ByKeyword(nn.Module):
    """Calls a transformers model, and gives the tensors among its results."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(
        self, first: Tensor, second: Tensor | None = None, third: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        output = self.model(**dict(zip(self.names, (first, second, third), strict=False)))
        return tuple(value for value in output.values() if isinstance(value, Tensor))


def _text(architecture: str) -> Case:
    names = ["input_ids", "attention_mask"] + ["decoder_input_ids"] * (architecture in TEXT_TO_TEXT)

    def tokens(batch: int, length: int) -> tuple[Tensor, ...]:
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[-1, length // 2 :] = 0
        source, target = (torch.randint(3, 99, (batch, size)) for size in (length, length - 4))
        return (source, mask, target)[: len(names)]

    axes = {name: {0: "batch", 1: "target" if "decoder" in name else "length"} for name in names}
    model = ByKeyword(tiny_transformer(architecture), names)
    return Case(model, tokens(2, 12), tokens(3, 9), names, axes)


def _vision(architecture: str) -> Case:
    model = ByKeyword(tiny_transformer(architecture, **VISION[architecture]), ["pixel_values"])
    return _batched(model, "pixel_values", 3, 32, 32)


def _audio(architecture: str) -> Case:
    model = ByKeyword(tiny_transformer(architecture, **AUDIO[architecture]), ["input_values"])
    example, other = torch.randn(2, 4000), torch.randn(3, 2500)
    return Case(model, (example,), (other,), ["samples"], {"samples": {0: "batch", 1: "length"}})


def _torchvision(name: str, **settings: Any) -> nn.Module:
    import torchvision

    model = torchvision.models.get_model(name, weights_backbone=None, num_classes=3, **settings)
    _calibrate(model.backbone, torch.rand(4, 3, 96, 96))
    return model


def _segmenter(name: str) -> Case:
    return _batched(_torchvision(name), "image", 3, 64, 64)


def _detector(name: str) -> Case:
    example, other = torch.rand(1, 3, 80, 100), torch.rand(1, 3, 80, 100)
    return Case(_torchvision(name, **DETECTORS[name]), (example,), (other,), ["image"], {})


CASES: dict[str, Callable[[], Case]] = {
    f"{library}.{name}": partial(make, name)
    for library, make, names in (
        ("timm", _timm, TIMM),
        ("transformers", _text, TEXT + TEXT_TO_TEXT),
        ("transformers", _vision, VISION),
        ("transformers", _audio, AUDIO),
        ("torchvision", _segmenter, SEGMENTERS),
        ("torchvision", _detector, DETECTORS),
    )
    for name in names
}


def build(name: str) -> Case:
    torch.manual_seed(0)
    case = CASES[name]()
    _disturb(case.module)
    case.module.eval()
    return case
