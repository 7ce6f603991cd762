#include <algorithm>
#include <string>
#include <vector>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "aten/lowerings/quantized/dynamic.h"
#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/array.h"
#include "emit/dropout.h"
#include "emit/layout.h"
#include "emit/recurrence.h"
#include "tensor/recipes.h"

namespace onnxsmith::aten {
namespace {

using emit::Array;

struct Kind {
  Op op;
  /// For each gate in ONNX's order, its place in PyTorch's.
  Ints gates;
  /// Of a plain RNN.
  Op activation = Op::Tanh;
  /// Present if the products are quantized dynamically.
  std::optional<bool> reduce_range;

  size_t state_count() const { return op == Op::LSTM ? 2 : 1; }
  Value* project(Builder& b, Value* x, Value* weight, Value* bias) const {
    return reduce_range ? dynamic_linear(b, x, weight, bias, *reduce_range)
                        : linear(b, x, weight, bias);
  }
};

Kind kind_of(const Call& call) {
  Kind kind = {Op::RNN, {0}, is_named(call, "relu") ? Op::Relu : Op::Tanh};
  if (is_named(call, "lstm")) kind = {Op::LSTM, {0, 3, 1, 2}};
  if (is_named(call, "gru")) kind = {Op::GRU, {1, 0, 2}};
  if (call.has("reduce_range")) kind.reduce_range = call.flag("reduce_range", false);
  return kind;
}

// Of one direction of one layer. The last three may be null.
struct Weights {
  Value* input = nullptr;
  Value* hidden = nullptr;
  Value* input_bias = nullptr;
  Value* hidden_bias = nullptr;
  Value* projection = nullptr;
};

Values split_gates(Builder& b, const Kind& kind, Value* x, int64_t axis) {
  return split(b, x, axis,
               Shape(kind.gates.size(), floor_div(x->dim(axis), std::ssize(kind.gates))));
}

// The next states, from an input that its weight and bias have been applied to.
Values step(Builder& b, const Kind& kind, const Weights& weights, Value* input,
            const Values& states) {
  const Array hidden(b, states[0]);
  Value* recurrent = kind.project(b, states[0], weights.hidden, weights.hidden_bias);
  if (kind.op == Op::RNN) return {b.op(kind.activation, {add(b, input, recurrent)})};
  if (kind.op == Op::GRU) {
    const Values given = split_gates(b, kind, input, -1);
    const Values kept = split_gates(b, kind, recurrent, -1);
    const auto gate = [&](size_t i) {
      return Array(b, add(b, given[i], kept[i])).apply(Op::Sigmoid);
    };
    const Array fresh = (gate(0) * Array(b, kept[2]) + Array(b, given[2])).apply(Op::Tanh);
    return {((hidden - fresh) * gate(1) + fresh).value()};
  }
  const Values sums = split_gates(b, kind, add(b, input, recurrent), -1);
  const auto gate = [&](size_t i) {
    return Array(b, sums[i]).apply(i == 2 ? Op::Tanh : Op::Sigmoid);
  };
  const Array remembered = gate(1) * Array(b, states[1]);
  const Array cell = remembered + gate(0) * gate(2);
  Value* output = (cell.apply(Op::Tanh) * gate(3)).value();
  if (weights.projection != nullptr) output = linear(b, output, weights.projection, nullptr);
  return {output, cell.value()};
}

Values states_of(const Call& call, const Kind& kind) {
  Values states = call.tensors("hx");
  if (states.size() != kind.state_count() ||
      std::count(states.begin(), states.end(), nullptr) > 0) {
    fail("it takes {} hidden states", kind.state_count());
  }
  return states;
}

Datum lower_cell(Builder& b, const Call& call) {
  const Kind kind = kind_of(call);
  const Weights weights = {call.tensor("w_ih"), call.tensor("w_hh"), call.optional_tensor("b_ih"),
                           call.optional_tensor("b_hh")};
  Value* input = kind.project(b, call.tensor("input"), weights.input, weights.input_bias);
  const Values states = step(b, kind, weights, input, states_of(call, kind));
  return states.size() == 1 ? Datum(states[0]) : Datum(states);
}

// The parameters of all layers and directions, in PyTorch's order.
std::vector<Weights> weights_of(const Call& call, size_t count) {
  const Values parameters = call.tensors("params");
  const bool biased = call.flag("has_biases", true);
  const size_t plain = biased ? 4 : 2;
  const size_t each = parameters.size() / count;
  if (each * count != parameters.size() || each < plain || each > plain + 1 ||
      std::count(parameters.begin(), parameters.end(), nullptr) > 0) {
    fail("{} parameters do not fit its layers", parameters.size());
  }
  std::vector<Weights> all;
  for (auto own = parameters.begin(); own != parameters.end(); own += each) {
    all.push_back({own[0], own[1], biased ? own[2] : nullptr, biased ? own[3] : nullptr,
                   each > plain ? own[plain] : nullptr});
  }
  return all;
}

// One of the weights for all directions, stacked, with its gates in ONNX's order.
Value* stacked(Builder& b, const Kind& kind, std::span<const Weights> directions,
               std::initializer_list<Value * Weights::*> members) {
  Values parts;
  std::vector<Tensor> recipes;
  for (const Weights& weights : directions) {
    for (const auto member : members) {
      Value* weight = weights.*member;
      const Expr size = floor_div(weight->dim(0), std::ssize(kind.gates));
      for (const int64_t gate : kind.gates) {
        parts.push_back(slice(b, weight, 0, size * gate, size * (gate + 1)));
        if (const Tensor* tensor = weight->constant()) {
          recipes.push_back(tensor::slice(*tensor, 0, *size.constant() * gate, *size.constant()));
        }
      }
    }
  }
  Value* joined = concat(b, parts, 0);
  Shape shape = joined->shape();
  shape[0] = floor_div(shape[0], std::ssize(directions));
  shape.insert(shape.begin(), std::ssize(directions));
  if (recipes.size() != parts.size()) return reshape(b, joined, shape);
  return b.constant(tensor::reshape(tensor::concat(recipes, 0), *sym::constants(shape)));
}

bool is_all_zero(const Value* x) {
  while (const ir::Node* node = x->producer()) {
    if (node->is(Op::ConstantOfShape)) {
      const auto* value = node->attributes.get<Tensor>("value");
      return value == nullptr || value->uniform_value() == 0;
    }
    if (!node->is(Op::Expand) && !node->is(Op::Slice)) return false;
    x = node->input(0);
  }
  return x->constant() != nullptr && x->constant()->uniform_value() == 0;
}

// These take [time, batch, features] and states of [directions, batch, width]. They give the
// outputs, [time, batch, directions * width], and then the last states.

Values native_layer(Builder& b, const Kind& kind, std::span<const Weights> directions, Value* x,
                    const Values& states, int64_t width) {
  Values inputs = {x, stacked(b, kind, directions, {&Weights::input}),
                   stacked(b, kind, directions, {&Weights::hidden}), nullptr, nullptr};
  if (directions[0].input_bias != nullptr) {
    inputs[3] = stacked(b, kind, directions, {&Weights::input_bias, &Weights::hidden_bias});
  }
  for (Value* state : states) inputs.push_back(is_all_zero(state) ? nullptr : state);
  ir::Attributes attributes = {{"hidden_size", width}};
  if (directions.size() == 2) attributes.set("direction", "bidirectional");
  if (kind.op == Op::GRU) attributes.set("linear_before_reset", 1);
  if (kind.op == Op::RNN) {
    const std::string activation(name(kind.activation));
    attributes.set("activations", std::vector(directions.size(), activation));
  }
  Values results = b.op(kind.op, inputs, std::move(attributes), 1 + states.size());
  results[0] = directions.size() == 1
                   ? squeeze(b, results[0], {1})
                   : reshape(b, swap_axes(b, results[0], 1, 2), {x->dim(0), x->dim(1), 2 * width});
  return results;
}

Values scanned_layer(Builder& b, const Kind& kind, std::span<const Weights> directions, Value* x,
                     const Values& states) {
  std::vector<Values> parts(1 + states.size());
  for (int64_t direction = 0; direction < std::ssize(directions); ++direction) {
    const Weights& weights = directions[direction];
    Values first;
    for (Value* state : states) first.push_back(select(b, state, 0, direction));
    const emit::Recurrence run =
        recur(b, first, {kind.project(b, x, weights.input, weights.input_bias)}, direction == 1,
              [&](Builder& inner, const Values& old, const Values& slices) {
                return step(inner, kind, weights, slices[0], old);
              });
    parts[0].push_back(run.history);
    for (size_t i = 0; i < states.size(); ++i) {
      parts[1 + i].push_back(unsqueeze(b, run.final_states[i], {0}));
    }
  }
  Values results;
  for (const Values& part : parts) results.push_back(concat(b, part, results.empty() ? 2 : 0));
  return results;
}

Datum lower_layers(Builder& b, const Call& call) {
  const Kind kind = kind_of(call);
  const int64_t layers = per_axis(call, "num_layers", {0}, 1)[0];
  const int64_t directions = call.flag("bidirectional", false) ? 2 : 1;
  const std::vector<Weights> weights = weights_of(call, layers * directions);
  const Values states = states_of(call, kind);
  const int64_t time_axis = call.flag("batch_first", false) ? 1 : 0;
  const double dropout = call.flag("train", false) ? call.real("dropout", 0) : 0;
  require_rank(call.tensor("input"), 3, 3);
  Value* x = swap_axes(b, call.tensor("input"), 0, time_axis);
  const auto width = weights[0].hidden->dim(1).constant();
  const bool native = width && weights[0].projection == nullptr && x->dtype() != DType::Float64 &&
                      !kind.reduce_range;

  std::vector<Values> last(states.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && dropout != 0) x = training_dropout(b, x, dropout).values;
    const auto own = std::span(weights).subspan(layer * directions, directions);
    Values first;
    for (Value* state : states) {
      first.push_back(slice(b, state, 0, layer * directions, (layer + 1) * directions));
    }
    const Values results = native ? native_layer(b, kind, own, x, first, *width)
                                  : scanned_layer(b, kind, own, x, first);
    x = results[0];
    for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[1 + i]);
  }
  Values results = {swap_axes(b, x, 0, time_axis)};
  for (const Values& parts : last) results.push_back(concat(b, parts, 0));
  return results;
}

}  // namespace

void register_recurrent(Registry& registry) {
  registry.add({"aten.lstm.input", "aten.gru.input", "aten.rnn_tanh.input", "aten.rnn_relu.input"},
               lower_layers);
  registry.add({"aten.lstm_cell", "aten.gru_cell", "aten.rnn_tanh_cell", "aten.rnn_relu_cell"},
               lower_cell);
}

}  // namespace onnxsmith::aten
