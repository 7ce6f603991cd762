// Cases whose weights are too large to write as text.
#include <doctest/doctest.h>

#include "emit/floats.h"
#include "opt/pipeline.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt {
namespace {

using ir::Op;

constexpr int64_t kWidth = 1200;

struct LargeLayer {
  ir::Model model{18};
  emit::Builder b{model.graph()};
  ir::Value* weight = model.new_constant(tensor::expand(
      Tensor::from_ints(DType::Float32, {2, 1, 1}, Ints{1, 2}), {2, kWidth, kWidth}));

  ir::Value* input(std::string name) {
    return model.graph().add_input(std::move(name),
                                   ir::Type::tensor(DType::Float32, ir::Shape{1, kWidth, kWidth}));
  }

  std::string refusal_of(std::string_view name) {
    std::vector<rewrite::Rule> rules = all_rules();
    std::erase_if(rules, [&](const rewrite::Rule& rule) { return rule.name != name; });
    rewrite::Journal journal = {.keep_refusals = true};
    rewrite::run(model, rules, journal);
    return journal.refusals.empty() ? "" : journal.refusals.front().reason;
  }
};

TEST_CASE_FIXTURE(LargeLayer, "a large shared weight is not copied for a scale") {
  model.graph().add_output(emit::scaled(b, b.op(Op::Conv, {input("x"), weight}), 3), {"y"});
  model.graph().add_output(b.op(Op::Conv, {input("z"), weight}), {"w"});
  CHECK(refusal_of("merge_scale_into_layer") == "the weight is shared and too large to copy");
}

TEST_CASE_FIXTURE(LargeLayer, "a large weight is scaled without being evaluated") {
  model.graph().add_output(emit::scaled(b, b.op(Op::Conv, {input("x"), weight}), 3), {"y"});
  CHECK(refusal_of("merge_scale_into_layer").empty());
  REQUIRE(model.graph().size() == 1);
  const Tensor& scaled = *model.graph().first()->input(1)->constant();
  CHECK(!scaled.stored());
  CHECK(tensor::slice(scaled, 0, 1, 1).uniform_value() == 6);
}

TEST_CASE_FIXTURE(LargeLayer, "a large weight is not read for a shift of its input") {
  model.graph().add_output(b.op(Op::Conv, {emit::shifted(b, input("x"), 1), weight}), {"y"});
  CHECK(refusal_of("merge_into_next_layer") == "the weight is too large to sum");
}

}  // namespace
}  // namespace onnxsmith::opt
