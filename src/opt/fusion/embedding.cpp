// A layer norm of the sum of two or three embeddings. The operator calls them word, position and
// segment, but treats them alike.
#include <algorithm>

#include "emit/arithmetic.h"
#include "emit/normalization.h"
#include "ops/views.h"
#include "opt/attention/trace.h"
#include "opt/fusion/families.h"
#include "opt/fusion/operands.h"
#include "opt/layout/rearrangement.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::fusion {
namespace {

using attention::Axis;
using attention::View;

struct Lookup {
  Value* table = nullptr;
  /// [batch, length]
  View ids;
};

/// The terms of a sum whose steps nothing else reads.
Values terms_of(const Node& add) {
  Values terms = add.inputs();
  const auto inner = std::ranges::find_if(terms, [](const Value* term) {
    return term->producer(Op::Add) != nullptr && term->only_reader() != nullptr;
  });
  if (inner == terms.end()) return terms;
  const Node& sum = *(*inner)->producer();
  *inner = sum.input(0);
  terms.push_back(sum.input(1));
  return terms;
}

std::optional<Lookup> as_lookup(Builder& b, Value* term, const Shape& shape) {
  const auto traced = attention::trace(term);
  auto view = traced ? traced->broadcast(shape) : traced;
  const Expr& width = shape.back();
  if (!view || view->axes.back() != Axis{{width, 1}} || view->base->dim(-1) != width)
    return std::nullopt;
  view->axes.pop_back();
  if (view->offset != 0) return std::nullopt;
  for (Axis& axis : view->axes) {
    for (attention::Run& run : axis) {
      const auto stride = sym::exact_div(run.stride, width);
      if (!stride) return std::nullopt;
      run.stride = *stride;
    }
  }
  Value* rows = view->base;
  if (const Tensor* tensor = rows->constant()) {
    const Ints dims = {tensor->size() / tensor->dims().back(), tensor->dims().back()};
    view->base = emit::iota(b, dims[0]);
    return Lookup{tensor->rank() == 2 ? rows : b.constant(tensor::reshape(*tensor, dims)), *view};
  }
  const Node* gather = layout::shaped_producer(rows, Op::Gather);
  if (gather == nullptr || !gather->input(0)->constant() || gather->input(0)->rank() != 2 ||
      layout::axis_of(*gather) != 0) {
    return std::nullopt;
  }
  view->base = gather->input(1);
  return Lookup{gather->input(0), *view};
}

bool is_never_negative(const Value* ids) {
  const Node* range = ids->producer(Op::Range);
  if (range != nullptr) {
    return ops::constant_scalar(range->input(0)).value_or(-1) >= 0 &&
           ops::constant_scalar(range->input(2)).value_or(-1) > 0;
  }
  const auto numbers = ops::constant_ints(ids);
  return numbers && std::ranges::all_of(*numbers, [](int64_t id) { return id >= 0; });
}

/// Gather counts a negative id from the end. The CPU's kernel reports it, but CUDA's would read in
/// front of the table.
Value* build_ids(Builder& b, const Lookup& lookup, const Provider& provider) {
  if (lookup.table == nullptr) return nullptr;
  Value* ids = emit::cast(b, lookup.ids.build(b), DType::Int32);
  if (provider.is_cpu() || is_never_negative(lookup.ids.base)) return ids;
  const auto rows = static_cast<double>(lookup.table->constant()->dims()[0]);
  return b.op(Op::Mod, {ids, b.scalar(rows, DType::Int32)});
}

bool varies_by_batch(const Lookup& lookup) { return !only_repeats(lookup.ids.axes[0]); }

}  // namespace

Outcome fuse_embedding_norm(Builder& b, Node& node, const Provider& provider) {
  const auto norm = as_norm(b, node);
  if (!norm || !norm->centred) return no_match();
  Value* sum = norm->x;
  if (const Node* view = layout::view_producer(sum); view != nullptr && sum->only_reader())
    sum = view->input(0);
  const Node* add = sum->producer(Op::Add);
  if (add == nullptr || sum->rank() != 3 || sum->dim(-1) != norm->x->dim(-1) ||
      !sum->only_reader()) {
    return no_match();
  }
  std::vector<Lookup> lookups;
  for (Value* term : terms_of(*add)) {
    const auto lookup = as_lookup(b, term, sum->shape());
    if (!lookup) return no_match();
    lookups.push_back(*lookup);
  }
  if (!provider.runs("EmbedLayerNormalization", sum->dtype())) return refuse(kNoKernel);

  // Only the positions may be one row for all batch entries, so such a table goes second.
  const auto shared = std::ranges::find_if_not(lookups, varies_by_batch);
  if (shared != lookups.end()) std::iter_swap(shared, lookups.begin() + 1);
  if (!varies_by_batch(lookups[1])) lookups[1].ids.axes[0].clear();
  lookups.resize(3);
  const auto ids = [&](size_t i) { return build_ids(b, lookups[i], provider); };
  Value* bias = emit::or_filled(b, norm->bias, 0, sum->dtype(), {sum->dim(-1)});
  const Values inputs = {
      ids(0),  ids(2), lookups[0].table, lookups[1].table, lookups[2].table, norm->scale, bias,
      nullptr, ids(1)};
  Value* result = contrib(b, "EmbedLayerNormalization", inputs, {{"epsilon", norm->epsilon}}, 2)[0];
  return {.patch = {{norm->output, View::of(result).build(b, norm->x->shape())}}};
}

}  // namespace onnxsmith::opt::fusion
