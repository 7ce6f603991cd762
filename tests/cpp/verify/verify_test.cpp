#include "api/verify.h"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>

#include "api/check.h"
#include "base/error.h"
#include "io/npy.h"
#include "io/onnx.h"
#include "io/zip.h"
#include "ops/infer.h"
#include "opt/pipeline.h"
#include "run/session.h"
#include "support.h"
#include "tensor/recipes.h"
#include "verify/verifier.h"

namespace onnxsmith {
namespace {

using ir::Op;
using rewrite::Exactness;
using rewrite::Rule;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::unique_ptr<ir::Model> inferred(const std::string& graph) {
  auto model = io::parse_text("<ir_version: 10, opset_import: [\"\" : 21]> g " + graph);
  ops::infer(*model);
  return model;
}

Tensor floats(const std::vector<double>& values, DType dtype = DType::Float32) {
  return Tensor::from_doubles(dtype, {std::ssize(values)}, values);
}

verify::Comparison compare(const std::vector<double>& expected, const std::vector<double>& actual,
                           const verify::Tolerance& tolerance = {}, DType dtype = DType::Float32) {
  return verify::compare({"y", floats(expected, dtype)}, floats(actual, dtype), tolerance);
}

bool holds(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

/// Wrong wherever the input may be negative.
const Rule kDropAbs = {
    .name = "drop_abs", .roots = {Op::Abs}, .apply = [](emit::Builder&, ir::Node& node) {
      return rewrite::replace(node, node.input(0));
    }};

/// Off by 4e-5: harmless once, but not many times over.
const Rule kSloppyNeg = {.name = "sloppy_neg",
                         .exactness = Exactness::Rounding,
                         .roots = {Op::Neg},
                         .apply = [](emit::Builder& b, ir::Node& node) {
                           ir::Value* x = node.input(0);
                           return rewrite::replace(node,
                                                   b.op(Op::Mul, {x, b.scalar_like(x, -1.00004)}));
                         }};

const std::string kThreeAbs = R"((float[n,8] x) => (float[n,8] y) {
  a = Exp(x)
  [harmless] b = Abs(a)
  c = Sin(b)
  [needed] d = Abs(c)
  e = Sigmoid(d)
  [also_harmless] y = Abs(e)
})";

}  // namespace

TEST_CASE("the tolerance is a share of the output's scale") {
  CHECK(compare({100, 0.001}, {100, 0.009}).matches);
  CHECK_FALSE(compare({100, 0.001}, {100, 0.012}).matches);
  CHECK(compare({100, 0}, {100, 0.012}).max_error == doctest::Approx(1.2e-4));
  CHECK(compare({1e-12, 0}, {1.00001e-12, 0}).compared == 2);
  CHECK(compare({1, 2}, {1, 2.01}, {}, DType::Float16).matches);
  CHECK(compare({1, 2}, {1, 2.01}, {.precision = DType::Float16}).matches);
  CHECK_FALSE(compare({1, 2}, {1, 2.00001}, {}, DType::Float64).matches);
  CHECK(compare({1, 2}, {1, 2.5}, {.atol = 0.5}).matches);
}

TEST_CASE("huge values hide no error in the rest") {
  CHECK_FALSE(compare({-3e38, -1e4, 1}, {-3e38, -1e4, 1.01}).matches);
  CHECK_FALSE(compare({-3e38, -1e4, 1}, {-3e38, -2e4, 1}).matches);
  CHECK_FALSE(compare({-3e38, 0}, {-3e38, 0.01}).matches);
  CHECK(compare({-3e38, -1e4, 1}, {-3.0001e38, -1.00005e4, 1.00005}).matches);
  CHECK(compare({1e6, 3e4, 2e3, 50, 1}, {1e6, 3e4, 2e3, 50, 2}).matches);
}

TEST_CASE("a difference near zero is a doubt, and shows nothing") {
  const verify::Comparison noise = compare({1e-9, 0}, {-1e-9, 0});
  CHECK(noise.matches);
  CHECK(noise.compared == 0);
  CHECK_FALSE(noise.doubt.empty());
  CHECK_FALSE(compare({1e-9, 0}, {-1e-9, 0}, {.atol = 0}).matches);
  CHECK_FALSE(compare({0, 0}, {0, 1e-4}).matches);
}

TEST_CASE("NaN and infinity must be in the same places") {
  CHECK(compare({NAN, kInfinity, 1}, {NAN, kInfinity, 1}).compared == 1);
  CHECK_FALSE(compare({NAN, 1}, {1, NAN}).matches);
  CHECK_FALSE(compare({kInfinity}, {-kInfinity}).matches);
  CHECK_FALSE(compare({3e38}, {kInfinity}).matches);
}

TEST_CASE("a difference is placed, in any block, and integers are exact") {
  std::vector<double> values(30000, 1);
  const Tensor ones = Tensor::from_doubles(DType::Float32, {3, 10000}, values);
  values[29999] = 2;
  CHECK(holds(
      verify::compare({"y", ones}, Tensor::from_doubles(DType::Float32, {3, 10000}, values), {})
          .difference,
      "'y' is 2 at [2, 9999], but should be 1"));
  const auto integer = [](int64_t value) {
    return Tensor::from_ints(DType::Int64, {}, Ints{value});
  };
  CHECK_FALSE(verify::compare({"y", integer(INT64_MAX)}, integer(INT64_MAX - 1), {}).matches);
}

TEST_CASE("a wrong rewrite is named and undone, and the others stay") {
  api::Result result;
  const verify::Optimized optimized =
      api::optimize_verified(*inferred(kThreeAbs), {kDropAbs}, {}, result);
  REQUIRE(optimized.undone.size() == 1);
  CHECK(optimized.undone[0].rule == "drop_abs");
  CHECK(optimized.undone[0].node == "Abs 'needed'");
  CHECK(optimized.journal.steps.size() == 2);
  CHECK(optimized.model->graph().size() == 4);
  CHECK(result.verified == true);
  CHECK(result.max_error == 0.0);
  CHECK(result.warnings == std::vector{optimized.undone[0].message});
}

TEST_CASE("verify finds the work of a wrong rule in a file") {
  const auto model = inferred(kThreeAbs);
  const api::Source original{.bytes = Buffer::own(io::serialize_model(*model))};
  rewrite::Journal journal;
  opt::optimize(*model, {&kDropAbs, 1}, journal);
  const api::VerifyResult result = api::verify_model(
      original, api::Source{.bytes = Buffer::own(io::serialize_model(*model))}, {});
  CHECK(result.verified == false);
  CHECK(result.first_tensor == "y");
}

TEST_CASE("a rule that keeps failing is left out everywhere") {
  std::string graph = "(float[8] v0) => (float[8] v9) {";
  for (int i = 0; i < 9; ++i) graph += formatted(" n{0} = Neg(v{0}) v{1} = Abs(n{0})", i, i + 1);
  const auto differs = [](const ir::Model& model) {
    return verify::Comparison{.matches = model.graph().size() == 18, .max_error = 1};
  };
  const verify::Optimized optimized =
      verify::optimize_checked(*inferred(graph + "}"), {kDropAbs}, differs);
  CHECK(optimized.comparison.matches);
  REQUIRE(optimized.undone.size() == 4);
  CHECK(optimized.undone.back().node.empty());
}

TEST_CASE("errors that only add up drop all rounding rules") {
  const auto model = inferred(R"((float[8] x) => (float[8] y) {
    e = Exp(x) p = Abs(e) a = Neg(p) b = Neg(a) c = Neg(b) d = Neg(c) y = Neg(d) })");
  api::Result result;
  const verify::Optimized optimized =
      api::optimize_verified(*model, {kDropAbs, kSloppyNeg}, {}, result);
  REQUIRE(optimized.undone.size() == 1);
  CHECK(holds(optimized.undone[0].message, "all rules that change rounding"));
  REQUIRE(optimized.journal.steps.size() == 1);
  CHECK(optimized.journal.steps[0].site.rule == "drop_abs");
  CHECK(result.verified == true);
}

TEST_CASE("a wrong rewrite is undone although the output is near zero") {
  const auto model =
      inferred("(float[8] x) => (float[8] y) <float k = {1e-12}> { a = Abs(x) y = Mul(a, k) }");
  api::Result result;
  CHECK(api::optimize_verified(*model, {kDropAbs}, {}, result).journal.steps.empty());
  CHECK(result.verified == true);
}

TEST_CASE("a caller's check may throw, and may fail without any rewrite") {
  const auto model = inferred(kThreeAbs);
  const auto needs_first_abs = [](const ir::Model& candidate) {
    if (!candidate.graph().first()->next()->is(Op::Abs)) fail("it is gone");
    return verify::Comparison();
  };
  const verify::Optimized optimized = verify::optimize_checked(*model, {kDropAbs}, needs_first_abs);
  REQUIRE(optimized.undone.size() == 1);
  CHECK(optimized.undone[0].message ==
        "undid drop_abs at Abs 'harmless', as it changed the result: it is gone");

  const verify::Optimized hopeless = verify::optimize_checked(
      *model, {kDropAbs}, [](const ir::Model&) { return verify::Comparison{.matches = false}; });
  CHECK_FALSE(hopeless.comparison.matches);
  CHECK(hopeless.journal.steps.empty());
}

TEST_CASE("a model against itself on a provider, whose optimizations are on") {
  const auto model = inferred("(float[n,8] x) => (float[n,8] y) { a = Sigmoid(x) y = Mul(x, a) }");
  const verify::Verdict verdict = verify::Verifier(*model, {}).check_on("cpu");
  CHECK(verdict.comparison.matches);
  CHECK(verdict.comparison.compared == (2 + 1 + 3) * 8);
}

TEST_CASE("one node is evaluated") {
  const auto first = [](const std::string& graph) {
    return run::evaluate(*inferred(graph)->graph().first());
  };
  const auto unique =
      first("() => (float[] y, int64[] n) <float[3] x = {2, 1, 2}> { y, , , n = Unique(x) }");
  REQUIRE(unique);
  REQUIRE(unique->size() == 4);
  CHECK(unique->at(0).to_doubles() == std::vector<double>{1, 2});
  CHECK(unique->at(3).to_ints() == Ints{1, 2});
  CHECK(first("() => (string[] y) <string[1] x = {\"a\"}> { y = StringConcat(x, x) }")
            ->at(0)
            .to_strings()[0] == "aa");
  CHECK(first("() => (int4[] y) <float[3] x = {1, -2, 3}> { y = Cast<to=22>(x) }")
            ->at(0)
            .byte_size() == 2);
  CHECK_FALSE(first("() => (int32 y) <int32 x = {1}, int32 z = {0}> { y = Div(x, z) }"));
  CHECK_FALSE(first("() => (int32 y) <int32 x = {-2147483648}, int32 z = {-1}> { y = Div(x, z) }"));
  CHECK_FALSE(first("() => (seq(float) y) <float x = {1}> { y = SequenceConstruct(x) }"));
  CHECK_FALSE(first("(float x) => (float y) { y = Neg(x) }"));
}

TEST_CASE("a session keeps the weights that were computed for it") {
  const auto model =
      inferred("(float[4096] x, float[4096] w) => (float[4096] y) { y = Add(x, w) }");
  const Tensor ones = floats(std::vector<double>(4096, 1));
  model->graph().inputs()[1]->replace_with(model->new_constant(tensor::add(ones, ones)));
  model->graph().remove_input(1);
  const run::Session session(*model, {.optimize = false});
  const Tensor in_freed_memory = floats(std::vector<double>(4096, 4));
  CHECK(session.run(std::vector<NamedTensor>{{"x", in_freed_memory}})[0].tensor.uniform_value() ==
        6.0);
}

TEST_CASE("stored entries of an archive are views") {
  const testing::TemporaryFolder folder;
  const std::vector<NamedTensor> arrays = {{"a/b", floats(std::vector<double>(1000, 3))}};
  io::write_npz(folder / "x.npz", arrays);
  CHECK(io::read_arrays(folder / "x.npz").at(0).tensor == arrays[0].tensor);
  CHECK(io::ZipReader(Buffer::map(folder / "x.npz"), "x").read("a/b.npy").mapped);
}

}  // namespace onnxsmith
