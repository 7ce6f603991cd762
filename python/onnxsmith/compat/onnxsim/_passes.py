"""Which of our rules do the work of each of onnxsim's passes."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Iterable

from ..._optimize import list_rules

_FOLDING = ("fold_constants", "fold_inferred")
_LAYOUT = ("collapse_rearrangements", "collapse_computed_reshapes")
_SIZES = ("fold_inferred", "read_sizes_at_source", "shorten_size_arithmetic")

# A pass has no rule if we do not do its work, if folding does, or if it is always done: dead nodes
# and unused initializers never stay.
PASSES: dict[str, tuple[str, ...]] = {
    "eliminate_common_subexpression": ("merge_equal_nodes", "merge_equal_sizes"),
    "eliminate_consecutive_idempotent_ops": (
        "remove_repeated_function",
        "merge_reshapes",
        "merge_clamps",
        *_LAYOUT,
    ),
    "eliminate_deadend": (),
    "eliminate_duplicate_initializer": ("merge_equal_constants",),
    "eliminate_identity": ("remove_identity",),
    "eliminate_if_with_const_cond": ("inline_known_branch",),
    "eliminate_loop_with_const_trip_count": ("remove_idle_loop", "inline_single_iteration"),
    "eliminate_nop_cast": ("remove_idle_cast",),
    "eliminate_nop_concat": ("remove_noop_concat", "remove_lone_operand"),
    "eliminate_nop_dropout": ("remove_dropout",),
    "eliminate_nop_expand": ("remove_noop_expand", "expand_to_reshape"),
    "eliminate_nop_flatten": ("remove_noop_reshape",),
    "eliminate_nop_monotone_argmax": (),
    "eliminate_nop_pad": ("remove_noop_pad",),
    "eliminate_nop_reduce": ("remove_noop_reduce",),
    "eliminate_nop_reshape": ("remove_noop_reshape",),
    "eliminate_nop_softmax": (),
    "eliminate_nop_split": ("remove_noop_split", "split_to_slice"),
    "eliminate_nop_transpose": ("remove_noop_transpose", "transpose_to_reshape"),
    "eliminate_nop_with_unit": ("remove_neutral_operand",),
    "eliminate_optional_get_element": ("unwrap_optional",),
    "eliminate_optional_has_element": ("unwrap_optional",),
    "eliminate_reshape_around_elementwise": ("push_reshape",),
    "eliminate_reshape_family_on_constant": (),
    "eliminate_sequence_at_construct": ("pick_listed_element",),
    "eliminate_sequence_length_construct": (),
    "eliminate_shape_gather": _SIZES,
    "eliminate_shape_op": _SIZES,
    "eliminate_slice_after_shape": _SIZES,
    "eliminate_unused_initializer": (),
    "extract_constant_to_initializer": ("lift_constant",),
    "fuse_add_bias_into_conv": ("merge_shift_into_layer",),
    "fuse_attention": ("fuse_attention", "pack_projections"),
    "fuse_bn_into_conv": ("merge_batch_norm_into_layer",),
    "fuse_concat_into_reshape": ("fix_reshape_target",),
    "fuse_consecutive_concats": ("merge_concats",),
    "fuse_consecutive_log_softmax": ("fuse_log_softmax",),
    "fuse_consecutive_mul": ("merge_constant_steps",),
    "fuse_consecutive_reduce": ("merge_reduces",),
    "fuse_consecutive_reduce_unsqueeze": ("reshape_of_reduce",),
    "fuse_consecutive_reshapes": ("merge_reshapes", *_LAYOUT),
    "fuse_consecutive_slices": ("merge_slices",),
    "fuse_consecutive_squeeze_unsqueeze": ("merge_reshapes", *_LAYOUT),
    "fuse_consecutive_squeezes": ("merge_reshapes", *_LAYOUT),
    "fuse_consecutive_transposes": ("merge_transposes", "push_transpose", *_LAYOUT),
    "fuse_consecutive_unsqueezes": ("merge_reshapes", *_LAYOUT),
    "fuse_gelu": ("fuse_gelu",),
    "fuse_gqa": ("fuse_attention",),
    "fuse_layer_norm": ("fuse_layer_norm", "fuse_distributed_layer_norm"),
    "fuse_lp_normalization": (),
    "fuse_matmul_add_bias_into_gemm": ("merge_add_into_gemm", "flatten_linear_layers"),
    "fuse_mul_into_conv": ("merge_scale_into_layer",),
    "fuse_pad_into_conv": ("merge_pad_into_conv",),
    "fuse_pad_into_pool": ("merge_pad_into_pool",),
    "fuse_preceding_mul_into_conv": ("merge_into_next_layer",),
    "fuse_qkv": ("merge_sibling_products", "pack_projections"),
    "fuse_reshape_family": ("merge_reshapes", *_LAYOUT),
    "fuse_rms_norm": ("fuse_rms_norm",),
    "fuse_rope": ("fuse_rotary_embedding",),
    "fuse_split_gather_concat": ("concat_of_gathers", "concat_of_slices"),
    "fuse_transpose_into_gemm": ("merge_transpose_into_gemm",),
    "nop": (),
    "rewrite_arg_reduce_select_last_index": (),
    "rewrite_bool_where": ("simplify_where",),
    "rewrite_where": ("simplify_where",),
}


def rules_to_skip(passes: Iterable[str], *, optimize: bool, fold: bool, inline: bool) -> list[str]:
    """`passes` may also name our own rules."""
    rules = {rule.name for rule in list_rules()}
    # Folding reads initializers, so it needs Constant nodes lifted.
    kept = {"lift_constant", "inline_function", *_FOLDING} if fold else {"inline_function"}
    skipped = set() if optimize else rules - kept
    if not fold:
        skipped.update(_FOLDING)
    if not inline:
        skipped.add("inline_function")
    for name in passes:
        if name in PASSES or name in rules:
            skipped.update(PASSES.get(name, [name]))
            continue
        near = difflib.get_close_matches(name, [*PASSES, *rules], n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        warnings.warn(f"there is no optimizer {name!r} to skip.{hint}", stacklevel=3)
    return sorted(skipped)
