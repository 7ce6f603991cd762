#include "opt/half/ranges.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/parallel.h"
#include "emit/floats.h"
#include "emit/layout.h"
#include "ops/schema.h"
#include "opt/half/forms.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::half {
namespace {

/// Stands for a value that a run did not compute. It is also the maximum of an empty tensor.
constexpr double kUnreached = -emit::kInfinite;

/// The ids of measured values, and the vectors that hold their magnitudes in the same order.
struct Readings {
  std::vector<size_t> ids;
  Values vectors;
};

bool keeps_range(const Node& node) {
  return layout::is_view(node) || node.is(Op::Transpose) || node.is(Op::Identity);
}

Value* unreached(Builder& b, size_t count) {
  const std::vector<double> values(count, kUnreached);
  return b.constant(Tensor::from_doubles(DType::Float32, {std::ssize(values)}, values));
}

Value* as_vector(Builder& b, Value* x) { return b.op(Op::Reshape, {x, b.ints({-1})}); }

Value* measure(Builder& b, Value* x) {
  Value* sizes = b.op(Op::Abs, {x});
  if (ops::exists(Op::Where, b.opset())) {
    Value* finite = emit::less(b, sizes, b.scalar_like(x, emit::kInfinite));
    sizes = emit::where(b, finite, sizes, b.scalar_like(x, 0));
  }
  return as_vector(b, b.op(Op::ReduceMax, {sizes}, {{"keepdims", 0}}));
}

Readings probe_graph(ir::Graph& graph);

void give(ir::Graph& graph, const Values& vectors, size_t count) {
  Builder b(graph);
  Value* all = b.op(Op::Concat, vectors, {{"axis", 0}});
  all->type = ir::Type::tensor(DType::Float32, Shape{static_cast<int64_t>(count)});
  graph.add_output(all, {.name = formatted("magnitudes_{}", all->id())});
}

Value* add_float_output(Node& node) {
  Value* output = node.add_output();
  output->type = ir::Type::tensor(DType::Float32);
  return output;
}

/// Each branch gives its own readings, and blanks for those of the other.
void probe_branches(Node& node, Readings& outer) {
  const std::vector<ir::Graph*> branches = node.subgraphs();
  if (branches.size() != 2) return;
  Readings first = probe_graph(*branches[0]);
  Readings second = probe_graph(*branches[1]);
  const size_t count = first.ids.size() + second.ids.size();
  if (count == 0) return;
  Builder b(node);
  if (!second.ids.empty()) first.vectors.push_back(unreached(b, second.ids.size()));
  if (!first.ids.empty())
    second.vectors.insert(second.vectors.begin(), unreached(b, first.ids.size()));
  give(*branches[0], first.vectors, count);
  give(*branches[1], second.vectors, count);
  outer.ids.insert(outer.ids.end(), first.ids.begin(), first.ids.end());
  outer.ids.insert(outer.ids.end(), second.ids.begin(), second.ids.end());
  outer.vectors.push_back(add_float_output(node));
}

/// The body's readings become a scan output, of which the largest counts.
void probe_body(Node& node, Readings& outer) {
  const std::vector<ir::Graph*> bodies = node.subgraphs();
  const size_t conditions = node.is(Op::Loop) ? 1 : 0;
  if (bodies.size() != 1 || bodies[0]->outputs().size() != node.outputs().size() + conditions)
    return;
  const Readings inner = probe_graph(*bodies[0]);
  if (inner.ids.empty()) return;
  give(*bodies[0], inner.vectors, inner.ids.size());
  for (const std::string_view name : {"scan_output_axes", "scan_output_directions"}) {
    Ints list = node.attributes.integers(name);
    list.push_back(0);
    if (node.attributes.has(name)) node.attributes.set(name, list);
  }
  Builder b(node.graph());
  // The blank row serves a loop that never runs.
  Value* flat =
      emit::concat(b, {as_vector(b, add_float_output(node)), unreached(b, inner.ids.size())}, 0);
  Value* rows = b.op(Op::Reshape, {flat, b.ints({-1, std::ssize(inner.ids)})});
  outer.ids.insert(outer.ids.end(), inner.ids.begin(), inner.ids.end());
  outer.vectors.push_back(emit::reduce(b, Op::ReduceMax, rows, {0}, false));
}

Readings probe_graph(ir::Graph& graph) {
  constexpr int kFirstWithPlainScan = 9;
  Readings readings;
  Builder b(graph);
  const auto probe = [&](const Values& values) {
    for (Value* value : values) {
      if (!is_float32(value) || value->unused()) continue;
      readings.ids.push_back(value->id());
      readings.vectors.push_back(measure(b, value));
    }
  };
  // ONNX Runtime starts with the operand that was written last. In this order, it measures each
  // value as soon as that exists, and can then free it.
  std::vector<Node*> nodes = graph.nodes();
  std::ranges::reverse(nodes);
  for (Node* node : nodes) {
    if (!keeps_range(*node)) probe(Values(node->outputs()));
    if (node->is(Op::If)) probe_branches(*node, readings);
    if (node->is(Op::Loop) || (node->is(Op::Scan) && graph.opset >= kFirstWithPlainScan))
      probe_body(*node, readings);
  }
  probe(graph.inputs());
  return readings;
}

}  // namespace

double finite_magnitude(const Tensor& tensor) {
  // Without their sign, floats are ordered as their bits are.
  constexpr int32_t kUnsigned = 0x7FFFFFFF;
  constexpr int32_t kInfinity = 0x7F800000;
  constexpr int64_t kBlock = 1 << 18;
  std::vector<int32_t> largest((tensor.size() + kBlock - 1) / kBlock);
  parallel_for(largest.size(), [&](size_t index, size_t /*worker*/) {
    const int64_t first = static_cast<int64_t>(index) * kBlock;
    std::vector<int32_t> block(std::min(kBlock, tensor.size() - first));
    tensor.read(first * sizeof(float), std::as_writable_bytes(std::span(block)));
    int32_t most = 0;
    for (const int32_t *at = block.data(), *end = at + block.size(); at != end; ++at) {
      const int32_t size = (*at & kUnsigned) < kInfinity ? *at & kUnsigned : 0;
      most = size > most ? size : most;
    }
    largest[index] = most;
  });
  return largest.empty() ? 0 : std::bit_cast<float>(std::ranges::max(largest));
}

std::unique_ptr<ir::Model> Ranges::probe(const ir::Model& model) {
  auto copy = model.clone();
  ir::Graph& graph = copy->graph();
  if (!ops::exists(Op::ReduceMax, graph.opset)) return nullptr;
  const Readings readings = probe_graph(graph);
  if (readings.ids.empty()) return nullptr;
  while (!graph.ports().empty()) graph.remove_output(graph.ports().size() - 1);
  give(graph, readings.vectors, readings.ids.size());
  ir::remove_dead_nodes(graph);

  magnitudes_.assign(readings.ids.size(), kUnreached);
  for (size_t place = 0; place < readings.ids.size(); ++place) places_[readings.ids[place]] = place;
  for (const Node* node : ir::all_nodes(model.graph())) {
    if (!keeps_range(*node) || node->input(0) == nullptr || node->output() == nullptr) continue;
    if (const auto source = places_.find(node->input(0)->id()); source != places_.end())
      places_.emplace(node->output()->id(), source->second);
  }
  return copy;
}

void Ranges::add(const Tensor& magnitudes) {
  const std::vector<double> run = magnitudes.to_doubles();
  if (run.size() != magnitudes_.size()) fail("a run gave the wrong number of ranges");
  for (size_t i = 0; i < run.size(); ++i) magnitudes_[i] = std::max(magnitudes_[i], run[i]);
}

std::optional<double> Ranges::of(const Value& value) const {
  const auto place = places_.find(value.id());
  if (place == places_.end() || magnitudes_[place->second] < 0) return std::nullopt;
  return magnitudes_[place->second];
}

}  // namespace onnxsmith::opt::half
