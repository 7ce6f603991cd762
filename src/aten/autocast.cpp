#include "aten/autocast.h"

#include <algorithm>

#include "aten/target.h"
#include "base/error.h"
#include "emit/arithmetic.h"

namespace onnxsmith::aten {
namespace {

constexpr std::string_view kNarrowed =
    "_addmm_activation _convolution _native_multi_head_attention addbmm addmm baddbmm bmm conv1d "
    "conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d linalg_matmul "
    "linalg_vecdot linear matmul mm prelu scaled_dot_product_attention";

constexpr std::string_view kWidened =
    "adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy "
    "binary_cross_entropy_with_logits cdist cosine_embedding_loss cross_entropy_loss ctc_loss "
    "fake_quantize_per_tensor_affine fft_fft fft_fft2 fft_fftn fft_hfft fft_ifft fft_ifft2 "
    "fft_ifftn fft_ihfft fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 fft_rfftn grid_sampler "
    "grid_sampler_2d grid_sampler_3d hinge_embedding_loss huber_loss kl_div l1_loss "
    "margin_ranking_loss max_pool3d max_unpool2d max_unpool3d mse_loss multi_margin_loss "
    "multilabel_margin_loss multilabel_margin_loss_forward nanquantile nll_loss nll_loss2d "
    "nll_loss_nd poisson_nll_loss polar prod quantile reflection_pad1d reflection_pad2d "
    "replication_pad1d replication_pad2d replication_pad3d smooth_l1_loss soft_margin_loss stft "
    "trace triplet_margin_loss view_as_complex";

/// Autocast narrows some of the steps inside of these.
constexpr std::string_view kPartlyNarrowed =
    "_transformer_encoder_layer_fwd _trilinear affine_grid_generator bilinear chain_matmul "
    "corrcoef cov einsum gru gru_cell inner linalg_matrix_power linalg_multi_dot lstm lstm_cell "
    "matrix_power rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell tensordot";

bool is_eligible(const Value* x) {
  return x != nullptr && is_float(x->dtype()) && x->dtype() != DType::Float64;
}

bool holds_other_than(const Datum& datum, DType dtype) {
  if (const auto* items = datum.get<Datum::List>()) {
    return std::ranges::any_of(*items, [&](const Datum& x) { return holds_other_than(x, dtype); });
  }
  return is_eligible(datum.tensor()) && datum.tensor()->dtype() != dtype;
}

/// `pad` calls the operator of its mode and rank.
bool is_widened_padding(const Call& call) {
  const std::string mode = call.text("mode", "constant");
  return mode == "replicate" || (mode == "reflect" && call.sizes("pad").size() <= 4);
}

}  // namespace

void apply_autocast(Builder& b, std::string_view name, DType narrow,
                    std::vector<NamedDatum>& arguments) {
  const bool has_wide = std::ranges::any_of(
      arguments, [&](const NamedDatum& named) { return holds_other_than(named.datum, narrow); });
  if (has_wide && is_listed(name, kPartlyNarrowed)) {
    unsupported(
        "autocast changes the type of steps inside of it. Convert its operands to {}, or "
        "move it out of the autocast region",
        onnxsmith::name(narrow));
  }
  const bool widens = is_listed(name, kWidened) || (name == "index_copy" && has_wide) ||
                      (name == "pad" && is_widened_padding(Call(name, arguments)));
  if (!widens && !is_listed(name, kNarrowed)) return;
  for (auto& [argument, datum] : arguments) {
    if (!is_eligible(datum.tensor())) continue;
    datum = emit::cast(b, datum.tensor(), widens ? DType::Float32 : narrow);
  }
}

}  // namespace onnxsmith::aten
