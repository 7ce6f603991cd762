#include "sym/expr.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "sym/interval.h"

namespace onnxsmith::sym {
namespace {

const Expr n = Expr::symbol({.name = "n", .example = 7, .presumed_positive = true});
const Expr m = Expr::symbol({.name = "m"});
const Expr k = Expr::symbol({.name = "k", .range = {1, 6}});
const Expr z = Expr::symbol({.name = "z", .range = {}});

TEST_CASE("equal sizes have one form") {
  CHECK(floor_div(n * 12, 4) + 1 == 1 + 3 * n);
  CHECK(floor_div(floor_div(n + 1, 2) + 1, 2) == ceil_div(n, 4));
  CHECK(floor_div(6 * n + 3, 4) == floor_div(3 * n + 1, 2));
  CHECK(floor_div(n * m * 6, m * 4) == floor_div(3 * n, 2));
  CHECK(n + mod(7 - mod(n, 7), 7) == 7 * ceil_div(n, 7));
  CHECK(exact_div(n * n - 1, n + 1) == n - 1);
  CHECK(!exact_div(n * 3, 2));
  CHECK(min(n, kHighest) == n);
  CHECK(max(n + 1, n) == n + 1);
  CHECK(min(floor_div(n, 2), n) == floor_div(n, 2));
  CHECK(max(max(n - 1, 0) - 1, 0) == max(n - 2, 0));
  CHECK(broadcast(n, broadcast(n, m)) == broadcast(m, n));
  CHECK(broadcast(min(n, 512), n) == n);
  CHECK(to_string(2 * n * m - floor_div(n + 1, 2) - 3) == "2*n*m - floor((n + 1)/2) - 3");
}

TEST_CASE("a size may be 0") {
  CHECK(!decide_less(0, n));
  CHECK(!decide_less(n, 2 * n));
  CHECK(known_at_most(n, n * k));
  CHECK(broadcast(n, m) != max(n, m));
  CHECK((2 * n).presumed_positive());
  CHECK(!(n * m).presumed_positive());
  CHECK(floor_div(n, 2).example() == 3);
}

TEST_CASE("what overflows or grows too large becomes a symbol") {
  CHECK((Expr(kHighest) + 1).as_symbol() != nullptr);
  CHECK(floor_div(kLowest, -1).as_symbol() != nullptr);
  CHECK(floor_div(n, 0).as_symbol() != nullptr);
  Expr grown = n + m;
  for (int i = 0; i < 200; ++i) grown = floor_div(grown * grown + 1, 3);
  CHECK(to_string(grown).size() < 10000);
}

constexpr size_t kPoints = 12;

/// An expression, and its value at each point: NaN where it divides by 0 or cannot broadcast.
struct Sample {
  Expr expr;
  std::array<double, kPoints> values{};
};

Sample combine(size_t operation, const Sample& a, const Sample& b) {
  const std::array<Expr (*)(const Expr&, const Expr&), 9> operations =
      {operator+, operator-, operator*, floor_div, ceil_div, mod, min, max, broadcast};
  Sample result = {.expr = operations.at(operation)(a.expr, b.expr)};
  for (size_t i = 0; i < kPoints; ++i) {
    const double x = a.values.at(i);
    const double y = b.values.at(i);
    const double broadcasted = x == 1 ? y : (y == 1 || x == y ? x : NAN);
    const double value = std::array{x + y,
                                    x - y,
                                    x * y,
                                    std::floor(x / y),
                                    std::ceil(x / y),
                                    x - y * std::floor(x / y),
                                    std::min(x, y),
                                    std::max(x, y),
                                    broadcasted}
                             .at(operation);
    result.values.at(i) = std::abs(value) < 1e6 && !std::isnan(x + y) ? value : NAN;
  }
  return result;
}

TEST_CASE("random expressions keep their value, and what is decided about them is true") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int checked = 0;
  for (int round = 0; round < 400; ++round) {
    std::vector<Sample> pool = {{n}, {m}, {k}, {z}};
    for (size_t i = 0; i < kPoints; ++i) {
      pool[0].values.at(i) = random() % (i + 2);
      pool[1].values.at(i) = random() % (3 * i + 2);
      pool[2].values.at(i) = 1 + random() % 6;
      pool[3].values.at(i) = static_cast<int>(random() % 19) - 9;
    }
    for (int i = 0; i < 4; ++i) {
      const int constant = static_cast<int>(random() % 12) - 3;
      pool.emplace_back(Sample{constant}).values.fill(constant);
    }
    for (int step = 0; step < 16; ++step) {
      const Sample a = pool[random() % pool.size()];
      const Sample b = pool[random() % pool.size()];
      const size_t operation = random() % 9;
      const Sample& c = pool.emplace_back(combine(operation, a, b));
      const auto less = decide_less(c.expr, a.expr);
      const auto equal = decide_equal(c.expr, a.expr);
      for (size_t i = 0; i < kPoints; ++i) {
        if (std::isnan(c.values.at(i))) continue;
        INFO(to_string(a.expr), " <", operation, "> ", to_string(b.expr), " = ", to_string(c.expr));
        std::vector<Binding> point;
        for (size_t s = 0; s < 4; ++s) {
          point.push_back({pool[s].expr, static_cast<int64_t>(pool[s].values.at(i))});
        }
        const auto value = static_cast<int64_t>(c.values.at(i));
        REQUIRE(contains(c.expr.range(), {value, value}));
        REQUIRE(substitute(c.expr, point).constant() == value);
        REQUIRE(less != !(value < a.values.at(i)));
        REQUIRE(equal != !(value == a.values.at(i)));
        ++checked;
      }
    }
  }
  CHECK(checked > 30000);
}

}  // namespace
}  // namespace onnxsmith::sym
