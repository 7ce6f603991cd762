#include "verify/pieces.h"

#include <doctest/doctest.h>

#include "io/onnx.h"
#include "ops/infer.h"

namespace onnxsmith {
namespace {

std::vector<size_t> piece_sizes(const std::string& nodes, uint64_t most_bytes) {
  const auto model = io::parse_text(R"(<ir_version: 10, opset_import: ["" : 21]>
      g (float[2] x) => (float[2] y) <float[2] a = {1, 2}, float[2] b = {3, 4}, float[2] c = {5, 6}> {)" +
                                    nodes + "}");
  ops::infer(*model);
  std::vector<size_t> sizes;
  for (const auto& piece : verify::cut_into_pieces(*model, most_bytes))
    sizes.push_back(piece->graph().size());
  return sizes;
}

TEST_CASE("a model is cut where its weights pass the limit") {
  const std::string nodes = "p = Mul(x, a) q = Add(p, a) r = Mul(q, b) y = Sum(r, p, c)";
  CHECK(piece_sizes(nodes, 24).empty());
  CHECK(piece_sizes(nodes, 16) == std::vector<size_t>{3, 1});
  CHECK(piece_sizes(nodes, 0) == std::vector<size_t>{2, 1, 1});
}

TEST_CASE("no sequence crosses a cut") {
  const std::string nodes = R"(s = SequenceConstruct(x, a) p = Mul(x, b) t = SequenceInsert(s, p)
      q = ConcatFromSequence<axis = 0>(t) r = ReduceSum(q) y = Add(r, c))";
  CHECK(piece_sizes(nodes, 0) == std::vector<size_t>{5, 1});
}

}  // namespace
}  // namespace onnxsmith
