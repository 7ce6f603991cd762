#include "aten/target.h"

#include <algorithm>
#include <array>
#include <utility>

namespace onnxsmith::aten {
namespace {

constexpr std::string_view kAten = "aten.";

constexpr std::string_view kIgnored =
    "_assert_async _assert_scalar _assert_tensor_metadata _linalg_check_errors _print "
    "record_stream retain_grad sym_constrain_range sym_constrain_range_for_size";

constexpr std::string_view kInPlaceViews =
    "as_strided detach requires_grad resize resize_as squeeze swapaxes swapdims t transpose "
    "unsqueeze";

/// In-place and `out` forms whose pure operator does not follow from the name.
struct Irregular {
  std::string_view target, pure;
  /// The names of the `out` arguments, unless there is just "out".
  std::string_view outs;
};
constexpr auto kIrregular = std::to_array<Irregular>({
    {"aten.aminmax.out", "aten.aminmax.default", "min max"},
    {"aten.arange.start_out", "aten.arange.start_step"},
    {"aten.bernoulli_.float", "aten.bernoulli.p"},
    {"aten.cummax.out", "aten.cummax.default", "values indices"},
    {"aten.cummin.out", "aten.cummin.default", "values indices"},
    {"aten.div.out_mode", "aten.div.Tensor_mode"},
    {"aten.divide.out_mode", "aten.divide.Tensor_mode"},
    {"aten.float_power_.Scalar", "aten.float_power.Tensor_Scalar"},
    {"aten.float_power_.Tensor", "aten.float_power.Tensor_Tensor"},
    {"aten.floor_divide_.Tensor", "aten.floor_divide.default"},
    {"aten.kthvalue.values", "aten.kthvalue.default", "values indices"},
    {"aten.ldexp_.default", "aten.ldexp.Tensor"},
    {"aten.max.dim_max", "aten.max.dim", "max max_values"},
    {"aten.max.out", "aten.max.other"},
    {"aten.max.unary_out", "aten.max.default"},
    {"aten.mean.dtype_out", "aten.mean.default"},
    {"aten.mean.out", "aten.mean.dim"},
    {"aten.median.dim_values", "aten.median.dim", "values indices"},
    {"aten.min.dim_min", "aten.min.dim", "min min_indices"},
    {"aten.min.out", "aten.min.other"},
    {"aten.min.unary_out", "aten.min.default"},
    {"aten.mode.values", "aten.mode.default", "values indices"},
    {"aten.normal_.default", "aten.normal_functional.default"},
    {"aten.pow_.Scalar", "aten.pow.Tensor_Scalar"},
    {"aten.pow_.Tensor", "aten.pow.Tensor_Tensor"},
    {"aten.prod.int_out", "aten.prod.dim_int"},
    {"aten.requires_grad_.default", "aten.alias.default"},
    {"aten.sort.values", "aten.sort.default", "values indices"},
    {"aten.sort.values_stable", "aten.sort.stable", "values indices"},
    {"aten.std.out", "aten.std.dim"},
    {"aten.sum.IntList_out", "aten.sum.dim_IntList"},
    {"aten.topk.values", "aten.topk.default", "values indices"},
    {"aten.transpose_.default", "aten.transpose.int"},
    {"aten.var.out", "aten.var.dim"},
    {"aten.xlogy.OutScalar_Other", "aten.xlogy.Scalar_Other"},
    {"aten.xlogy.OutScalar_Self", "aten.xlogy.Scalar_Self"},
    {"aten.xlogy.OutTensor", "aten.xlogy.Tensor"},
});

/// "add" for "add_", "__and__" for "__iand__"; empty if it is not the name of an in-place operator.
std::string pure_name(std::string_view name) {
  if (!name.ends_with('_')) return {};
  if (!name.ends_with("__")) return std::string(name.substr(0, name.size() - 1));
  if (!name.starts_with("__i") || is_listed(name, "__invert__ __is__ __isnot__")) return {};
  return "__" + std::string(name.substr(3));
}

bool is_out_overload(std::string_view overload) {
  return overload == "out" || overload.ends_with("_out") || overload.starts_with("out_");
}

/// The overload "out" stands for "default" or "Tensor", and "Scalar_out" for "Scalar".
std::string pure_of_out_form(std::string_view stem, std::string_view overload) {
  if (overload.ends_with("_out")) {
    return std::string(stem) + "." + std::string(overload.substr(0, overload.size() - 4));
  }
  std::string plain = std::string(stem) + ".default";
  return registry().find(plain) != nullptr ? plain : std::string(stem) + ".Tensor";
}

/// The operator that gives new running statistics as its last results, for one that may write to
/// them without saying so.
std::string_view functional_norm(std::string_view name) {
  if (name == "instance_norm") return "aten.instance_norm.functional";
  if (name == "_batch_norm_with_update") return "aten._batch_norm_with_update_functional.default";
  const bool is_batch_norm =
      is_listed(name, "_native_batch_norm_legit batch_norm native_batch_norm");
  return is_batch_norm ? "aten._native_batch_norm_legit_functional.default" : "";
}

void note_running_statistics(const Instruction& instruction, Operator& op) {
  const std::string_view functional = functional_norm(aten_name(op.target));
  if (functional.empty()) return;
  bool trains = true;
  std::vector<size_t> statistics;
  for (size_t i = 0; i < instruction.arguments.size(); ++i) {
    const auto& [name, argument] = instruction.arguments[i];
    const bool* flag = std::get_if<bool>(&argument.value);
    if (name == "training" || name == "use_input_stats") trains = flag != nullptr && *flag;
    if (name.starts_with("running_") && std::holds_alternative<Ref>(argument.value)) {
      statistics.push_back(i);
    }
  }
  if (!trains || statistics.size() != 2) return;
  op.effect = Operator::Effect::Updates;
  op.target = functional;
  op.written = std::move(statistics);
}

}  // namespace

std::string_view without_overload(std::string_view target) {
  const size_t first_dot = target.find('.');
  return first_dot == target.npos ? target : target.substr(0, target.find('.', first_dot + 1));
}

std::string_view aten_name(std::string_view target) {
  return target.starts_with(kAten) ? without_overload(target).substr(kAten.size()) : "";
}

bool is_listed(std::string_view name, std::string_view list) {
  if (name.empty()) return false;
  for (size_t at = list.find(name); at != list.npos; at = list.find(name, at + 1)) {
    const size_t end = at + name.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

bool addresses_storage(std::string_view name) {
  return name.starts_with("as_strided") || name == "resize" || name == "resize_as";
}

Operator resolve(const Instruction& instruction) {
  const std::string_view target = instruction.target;
  const std::string_view name = aten_name(target);
  Operator op = {.target = instruction.target};
  if (is_listed(name, kIgnored) || target.starts_with("profiler.")) {
    op.effect = Operator::Effect::Ignored;
    return op;
  }

  const std::string_view stem = without_overload(target);
  const std::string_view overload = target.substr(std::min(stem.size() + 1, target.size()));
  const auto* irregular = std::lower_bound(
      kIrregular.begin(), kIrregular.end(), target,
      [](const Irregular& entry, std::string_view wanted) { return entry.target < wanted; });
  if (irregular == kIrregular.end() || irregular->target != target) irregular = nullptr;

  if (const std::string pure = pure_name(name); !pure.empty() && !instruction.arguments.empty()) {
    op.effect =
        is_listed(pure, kInPlaceViews) ? Operator::Effect::Reviews : Operator::Effect::Writes;
    op.written = {0};
    if (pure.ends_with("dropout")) op.first_argument = "input";
    // An operator without a pure twin is registered under its own name.
    if (registry().find(target) == nullptr) {
      op.target = irregular != nullptr ? std::string(irregular->pure)
                                       : std::string(kAten) + pure + "." + std::string(overload);
    }
  } else if (irregular != nullptr || (!name.empty() && is_out_overload(overload))) {
    op.effect = Operator::Effect::Writes;
    op.is_out_form = true;
    const std::string_view outs =
        irregular != nullptr && !irregular->outs.empty() ? irregular->outs : "out";
    for (size_t i = 0; i < instruction.arguments.size(); ++i) {
      if (is_listed(instruction.arguments[i].name, outs)) op.written.push_back(i);
    }
    if (op.written.empty()) return op;
    op.target = irregular != nullptr ? irregular->pure : pure_of_out_form(stem, overload);
  }
  note_running_statistics(instruction, op);
  op.lowering = registry().find(op.target);
  return op;
}

}  // namespace onnxsmith::aten
