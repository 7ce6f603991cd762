"""One attention layer, in the many ways that people write it."""

from __future__ import annotations

import random
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, SIZE, LONGEST = 24, 4, 8, 16
ANGLES = (torch.arange(LONGEST)[:, None] * 0.5 ** torch.arange(SIZE // 2)).repeat(1, 2)

CHOICES = {
    "projections": ["separate", "packed", "packed by head", "cross"],
    "bias": [True, False],
    "key_heads": [4, 4, 2, 1],
    "product": ["4-D", "3-D", "einsum", "transposed", "operator"],
    "scale_on": ["query", "key", "both", "scores"],
    "mask": [None, "added", "filled", "weakly filled", "minus infinity", "guarded"],
    "causal": [None, None, "tril", "buffer", "positions"],
    "position_bias": [False, False, True],
    "rotary": [None, None, "halves", "two products", "neighbours", "stacked", "partial", "table"],
    "cache": [False, False, True],
}


@dataclass(frozen=True)
class Style:
    projections: str = "separate"
    bias: bool = True
    key_heads: int = HEADS
    product: str = "4-D"
    scale_on: str = "scores"
    mask: str | None = None
    causal: str | None = None
    position_bias: bool = False
    rotary: str | None = None
    cache: bool = False

    @staticmethod
    def draw(seed: int) -> Style:
        generator = random.Random(seed)
        return Style(**{name: generator.choice(options) for name, options in CHOICES.items()})


def split_last(x: Tensor, *sizes: int) -> Tensor:
    return x.reshape(*x.shape[:-1], *sizes)


def repeat_heads(x: Tensor, times: int) -> Tensor:
    return x if times == 1 else x[:, :, None].expand(-1, -1, times, -1, -1).flatten(1, 2)


def rotate(x: Tensor, how: str) -> Tensor:
    """`x` is [batch, heads, length, size]."""
    if how == "partial":
        return torch.cat([rotate(x[..., :4], "halves"), x[..., 4:]], -1)
    half = int(x.shape[-1]) // 2
    angles = torch.arange(x.shape[2])[:, None] * 0.5 ** torch.arange(half)
    if how in ("halves", "table"):
        angles = torch.cat([angles, angles], -1) if how == "halves" else ANGLES[: x.shape[2]]
        return x * angles.cos() + torch.cat([-x[..., half:], x[..., :half]], -1) * angles.sin()
    if how == "neighbours":
        angles = torch.stack([angles, angles], -1).flatten(-2)
        turned = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
        return x * angles.cos() + turned * angles.sin()
    a, b = x.chunk(2, -1) if how == "two products" else split_last(x, half, 2).unbind(-1)
    parts = [a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()]
    return torch.cat(parts, -1) if how == "two products" else torch.stack(parts, -1).flatten(-2)


class Layer(nn.Module):
    """Takes tokens, a context, which keys to keep, and the earlier keys and values."""

    def __init__(self, style: Style) -> None:
        super().__init__()
        self.style = style
        self.counts = [HEADS, style.key_heads, style.key_heads]
        self.parts = nn.ModuleList(nn.Linear(WIDTH, n * SIZE, style.bias) for n in self.counts)
        self.packed = nn.Linear(WIDTH, sum(self.counts) * SIZE, style.bias)
        self.out = nn.Linear(HEADS * SIZE, WIDTH)
        self.slopes = nn.Parameter(torch.randn(HEADS, 1, 1))
        self.register_buffer("lower", torch.ones(1, 1, LONGEST, LONGEST).tril())

    def inputs(self, batch: int, length: int, others: int, past: int) -> tuple[Tensor, ...]:
        """The first sequence is padded on the left, and the last one is all padding."""
        keys = others if self.style.projections == "cross" else length
        keep = torch.ones(batch, keys + past * self.style.cache, dtype=torch.int64)
        keep[0, :2] = keep[-1] = 0
        cache = torch.randn(2, batch, self.style.key_heads, past, SIZE)
        return 3 * torch.randn(batch, length, WIDTH), torch.randn(batch, keys, WIDTH), keep, *cache

    def dynamic_axes(self) -> dict[str, dict[int, str]]:
        keys = "others" if self.style.projections == "cross" else "length"
        return {
            "x": {0: "batch", 1: "length"},
            "context": {0: "batch", 1: keys},
            "keep": {0: "batch", 1: "total" if self.style.cache else keys},
            "past_keys": {0: "batch", 2: "past"},
            "past_values": {0: "batch", 2: "past"},
        }

    def project(self, x: Tensor, context: Tensor) -> list[Tensor]:
        how, groups = self.style.projections, self.style.key_heads
        if how == "packed":
            parts = self.packed(x).split([n * SIZE for n in self.counts], -1)
        elif how == "packed by head":
            by_head = split_last(self.packed(x), groups, HEADS // groups + 2, SIZE)
            parts = [part.flatten(2) for part in by_head.split([HEADS // groups, 1, 1], 3)]
        else:
            sources = [x, context, context] if how == "cross" else [x, x, x]
            parts = [part(source) for part, source in zip(self.parts, sources, strict=True)]
        pairs = zip(parts, self.counts, strict=True)
        return [split_last(part, n, SIZE).transpose(1, 2) for part, n in pairs]

    def earlier(self, queries: int, keys: int) -> Tensor:
        if self.style.causal == "tril":
            return torch.ones(queries, keys).tril() != 0
        if self.style.causal == "buffer":
            return self.lower[:, :, :queries, :keys] != 0
        return torch.arange(queries)[:, None] >= torch.arange(keys)

    def masked(self, scores: Tensor, keep: Tensor) -> Tensor:
        queries, keys = scores.shape[-2:]
        if self.style.position_bias:
            scores = scores + self.slopes * torch.arange(keys)
        if self.style.causal:
            scores = scores.masked_fill(~self.earlier(queries, keys), -torch.inf)
        keep = keep[:, None, None, :]
        if self.style.mask == "added":
            return scores + (1.0 - keep) * torch.finfo(torch.float32).min
        fills = {"filled": -1e30, "weakly filled": -1e4}
        fill = fills.get(self.style.mask, -torch.inf)
        return scores.masked_fill(keep == 0, fill) if self.style.mask else scores

    def attend(self, q: Tensor, k: Tensor, v: Tensor, keep: Tensor) -> Tensor:
        style, scale = self.style, 0.3
        if style.product == "operator":
            if not (style.mask or style.position_bias):
                causal = style.causal is not None
                return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
            mask = self.masked(q.new_zeros(q.shape[2], k.shape[2]), keep)
            return functional.scaled_dot_product_attention(q, k, v, mask, scale=scale)

        batch, _, length, _ = q.shape
        q = q * {"query": scale, "both": scale**0.5}.get(style.scale_on, 1)
        k = k * {"key": scale, "both": scale**0.5}.get(style.scale_on, 1)
        if style.product == "3-D":
            scores = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).transpose(-1, -2))
            scores = scores.view(batch, HEADS, length, k.shape[2])
        else:
            scores = (
                torch.einsum("bhid,bhjd->bhij", q, k)
                if style.product == "einsum"
                else q @ k.transpose(-1, -2)
            )
        scores = scores / (1 / scale) if style.scale_on == "scores" else scores
        weights = self.masked(scores, keep).softmax(-1)
        if style.mask == "guarded":
            weights = torch.where(weights.isnan(), 0.0, weights)
        if style.product == "3-D":
            return torch.bmm(weights.flatten(0, 1), v.flatten(0, 1)).view(
                batch, HEADS, length, SIZE
            )
        if style.product == "einsum":
            return torch.einsum("bhij,bhjd->bihd", weights, v).transpose(1, 2)
        return (
            (v.transpose(-1, -2) @ weights.transpose(-1, -2)).transpose(-1, -2)
            if style.product == "transposed"
            else weights @ v
        )

    def forward(
        self, x: Tensor, context: Tensor, keep: Tensor, past_keys: Tensor, past_values: Tensor
    ) -> tuple[Tensor, ...]:
        q, k, v = self.project(x, context)
        if self.style.rotary:
            q, k = rotate(q, self.style.rotary), rotate(k, self.style.rotary)
        if self.style.cache:
            k, v = torch.cat([past_keys, k], 2), torch.cat([past_values, v], 2)
        keys, values = (repeat_heads(t, HEADS // self.style.key_heads) for t in (k, v))
        y = self.out(self.attend(q, keys, values, keep).transpose(1, 2).flatten(2))
        return (y, k, v) if self.style.cache else (y,)
