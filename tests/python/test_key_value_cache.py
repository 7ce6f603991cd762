"""Decoders export with their cache as inputs and outputs, and decode greedily as PyTorch does."""

import numpy as np
import onnx
import pytest
import torch
from families import tiny_transformer
from reference import load
from transformers import DynamicCache, EncoderDecoderCache

import onnxsmith

LAYERS, HEAD_SIZE, NEW_TOKENS = 2, 8, 10
PARTS = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


class Step(torch.nn.Module):
    """Takes new tokens, a context and the cache's tensors, and gives logits and the longer cache.

    The context is a language model's attention mask, or what Whisper's encoder gives.
    """

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens, context, past):
        cache = DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        if self.model.config.is_encoder_decoder:
            arguments = {
                "decoder_input_ids": tokens,
                "encoder_outputs": (context,),
                "past_key_values": EncoderDecoderCache(cache, DynamicCache()),
            }
        else:
            arguments = {"input_ids": tokens, "attention_mask": context, "past_key_values": cache}
        logits = self.model(**arguments, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def decode(next_logits, prompt):
    """The tokens, and the logits that chose them."""
    tokens, history = prompt, []
    for _ in range(NEW_TOKENS):
        history.append(next_logits(tokens))
        tokens = np.concatenate([tokens, history[-1].argmax(-1)[:, None]], 1)
    return tokens, np.stack(history)


# Large weights make each token depend on all earlier ones.
MODELS = {
    "GPT2LMHeadModel": (4, {"initializer_range": 0.3}),
    "LlamaForCausalLM": (2, {"initializer_range": 0.3}),
    "WhisperForConditionalGeneration": (4, {"init_std": 0.3, "max_source_positions": 15}),
}


@pytest.mark.parametrize("architecture", MODELS)
@torch.no_grad()
def test_greedy_decoding(architecture, tmp_path):
    torch.manual_seed(0)
    heads, settings = MODELS[architecture]
    model = tiny_transformer(architecture, **settings).eval()
    hears = model.config.is_encoder_decoder
    audio = torch.randn(3, 80, 30)
    heard = model.model.encoder(audio).last_hidden_state if hears else None

    def context(batch, length):
        return heard[:batch] if hears else torch.ones(batch, length, dtype=torch.int64)

    def cache(batch, length):
        return [torch.randn(batch, heads, length, HEAD_SIZE) for _ in PARTS]

    past_names = [f"past_key_values.{part}" for part in PARTS]
    present_names = [f"present.{part}" for part in PARTS]
    result = onnxsmith.export(
        Step(model),
        (torch.randint(3, 99, (2, 3)), context(2, 8), cache(2, 5)),
        tmp_path / "step.onnx",
        input_names=["input_ids", "context", *past_names],
        output_names=["logits", *present_names],
        dynamic_axes={
            "input_ids": {0: "batch", 1: "new"},
            "context": {0: "batch"} if hears else {0: "batch", 1: "total"},
            **{name: {0: "batch", 2: "past"} for name in past_names},
        },
        quiet=True,
    )
    assert result.verified, result.warnings

    # The one file reads the prompt with an empty cache, and then a token at a time.
    session = load(onnx.load(result.path))
    past = [part.numpy() for part in cache(3, 0)]

    def from_file(tokens):
        new = tokens[:, past[0].shape[2] :]
        feeds = {"input_ids": new, "context": context(*tokens.shape).numpy()}
        feeds.update(zip(past_names, past, strict=True))
        logits, *past[:] = session.run(["logits", *present_names], feeds)
        return logits[:, -1]

    def without_cache(tokens):
        tokens = torch.from_numpy(tokens)
        output = model(audio, decoder_input_ids=tokens) if hears else model(tokens)
        return output.logits[:, -1].numpy()

    prompt = torch.randint(3, 99, (3, 4)).numpy()
    tokens, logits = decode(from_file, prompt)
    expected_tokens, expected_logits = decode(without_cache, prompt)
    assert len(np.unique(expected_tokens[:, 4:])) > 3
    np.testing.assert_array_equal(tokens, expected_tokens)
    np.testing.assert_allclose(logits, expected_logits, atol=1e-4 * np.abs(expected_logits).max())
