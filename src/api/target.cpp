#include "api/target.h"

#include <algorithm>

#include "base/error.h"
#include "emit/arithmetic.h"
#include "opt/targets/flaw.h"
#include "opt/targets/plugins.h"

namespace onnxsmith::api {
namespace {

using opt::targets::Table;

constexpr int kOldestConvertibleOpset = 7;
constexpr size_t kMostMisfitsNamed = 8;

/// Whether the target lacks `wide`, and `narrow` is its form of 32 bits.
bool stands_in(const Table& table, DType narrow, DType wide) {
  return !opt::targets::takes(table.types, wide) && bits(wide) == 64 &&
         narrow == (is_float(wide) ? DType::Float32 : DType::Int32);
}

/// Where all that happens to a port of 64 bits is a Cast to or from 32, the caller takes that over.
void narrow_ports(const Table& table, ir::Graph& graph, Result& result) {
  const auto warn = [&](std::string_view role, const std::string& name, DType from, DType to) {
    result.warnings.push_back(formatted("the {} {} is now {}, as the target lacks {}", role,
                                        quote(name), onnxsmith::name(to), onnxsmith::name(from)));
  };
  for (ir::Value* input : graph.inputs()) {
    const DType wide = input->dtype();
    const DType narrow = is_float(wide) ? DType::Float32 : DType::Int32;
    const auto only_converts = [](const ir::Use& use) {
      return use.node->is(ir::Op::Cast) || use.node->is(ir::Op::Shape);
    };
    if (!stands_in(table, narrow, wide) || input->default_value ||
        !std::ranges::all_of(input->uses(), only_converts))
      continue;
    input->type.dtype = narrow;
    input->declaration.type.clear();
    for (const ir::Use& use : std::vector(input->uses())) {
      if (use.node->is(ir::Op::Cast) && use.node->output()->dtype() == narrow)
        use.node->output()->replace_with(input);
    }
    warn("input", input->name, wide, narrow);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    ir::Value* output = graph.outputs()[i];
    const DType wide = output->dtype();
    const DType narrow = is_float(wide) ? DType::Float32 : DType::Int32;
    if (!stands_in(table, narrow, wide) || table.find(ir::Op::Cast) == nullptr) continue;
    const ir::Node* cast = output->producer(ir::Op::Cast);
    emit::Builder b(graph);
    graph.end().set_input(i, emit::cast(b, cast != nullptr ? cast->input(0) : output, narrow));
    graph.port(i).declaration.type.clear();
    warn("output", graph.ports()[i].name, wide, narrow);
  }
  ir::remove_dead_nodes(graph);
}

[[noreturn]] void refuse(const opt::Target& target, const std::vector<opt::Misfit>& misfits,
                         const Result& result) {
  std::vector<std::pair<const opt::Misfit*, size_t>> kinds;
  for (const opt::Misfit& misfit : misfits) {
    const auto alike = std::ranges::find_if(kinds, [&](const auto& kind) {
      const ir::Node* node = kind.first->node;
      return node != nullptr && misfit.node != nullptr && kind.first->reason == misfit.reason &&
             node->type_name() == misfit.node->type_name();
    });
    if (alike != kinds.end()) ++alike->second;
    if (alike == kinds.end()) kinds.emplace_back(&misfit, 0);
  }
  std::string list;
  for (const auto& [misfit, more] :
       std::span(kinds).first(std::min(kinds.size(), kMostMisfitsNamed))) {
    list += "\n  ";
    if (misfit->node != nullptr)
      list += describe(*misfit->node) + (more > 0 ? formatted(" and {} like it: ", more) : ": ");
    list += misfit->reason;
  }
  if (kinds.size() > kMostMisfitsNamed)
    list += formatted("\n  and {} other kinds", kinds.size() - kMostMisfitsNamed);
  // A rewrite that verification took back may be the cause.
  for (const std::string& warning : result.warnings) list += "\nNote: " + warning;
  unsupported(
      "the model cannot be made to fit the target {}:{}\nChange or cut off these parts, or give a "
      "table that extends the target's if your runtime takes them",
      quote(target.name), list);
}

void warn_of_float64(const Table& table, const ir::Graph& graph, Result& result) {
  const auto computes_float64 = [](const ir::Node* node) {
    return node->output() != nullptr && node->output()->dtype() == DType::Float64;
  };
  if (table.narrowed_types.contains(DType::Float64) &&
      std::ranges::any_of(ir::all_nodes(graph), computes_float64))
    result.warnings.emplace_back("the target computes float64 in float32");
}

}  // namespace

int choose_opset(const opt::Target& target, std::optional<int> asked, int otherwise) {
  if (!target.table) return asked.value_or(otherwise);
  const opt::targets::Bounds& opsets = target.table->opsets;
  if (asked && !opsets.contains(*asked)) {
    unsupported("the target {} takes an opset {}, not {}. Leave the opset out to get one that fits",
                quote(target.name), to_string(opsets), *asked);
  }
  if (!asked && otherwise < kOldestConvertibleOpset) return otherwise;
  return asked.value_or(static_cast<int>(std::clamp<int64_t>(otherwise, opsets.min, opsets.max)));
}

void hold_to_target(const opt::Target& target, ir::Model& model, Result& result) {
  if (!target.table) return;
  const Table& table = *target.table;
  narrow_ports(table, model.graph(), result);
  std::vector<opt::Misfit> misfits = opt::find_misfits(target, model);
  std::set<std::string> supplied;
  std::erase_if(misfits, [&](const opt::Misfit& misfit) {
    const ir::Node* node = misfit.node;
    if (!table.extensible || node == nullptr || !node->is(ir::Op::Other)) return false;
    if (ops::as_plugin(*node) && table.plugins.contains(node->op_type)) return false;
    supplied.insert(opt::targets::qualified_name(*node));
    return true;
  });
  if (!misfits.empty()) refuse(target, misfits, result);

  for (const std::string& name : supplied) {
    result.warnings.push_back(formatted(
        "{} is no standard operator: the file loads only where {} has a plugin or layer for it",
        quote(name), printable(target.name)));
  }
  warn_of_float64(table, model.graph(), result);
  std::ranges::copy(*target.assumptions, std::back_inserter(result.warnings));
  if (!table.plugins.empty()) {
    std::ranges::move(opt::targets::plugin_warnings(model, table.sm),
                      std::back_inserter(result.warnings));
  }
}

}  // namespace onnxsmith::api
