// Sizes as users type them. Errors quote the text and show the form that is expected.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace onnxsmith::api {

/// With plain spaces and quotes in place of those that a web page or a word processor gives.
std::string without_typography(std::string_view text);

/// Left as it is, a size, or the name of a dynamic axis.
using AskedSize = std::variant<std::monostate, int64_t, std::string>;

/// "x:1,3,224,224"
struct AskedShape {
  /// Empty if the text has only sizes.
  std::string name;
  /// As typed: `parse_sizes` reads it, once the rank is known.
  std::string sizes;
};

/// Splits "x:1,3 y=[2, 4]", "x:1x3,y:2x4" or "x[1,3]". `names` are those that the model has, which
/// may themselves hold colons.
std::vector<AskedShape> split_shapes(std::string_view text, std::span<const std::string> names);

/// "1,3,224,224", "[batch, 3, -1, ?]" or "Nx3x224x224". A lone word is split at each x only if
/// `rank` is not 1. -1 stays a number: it asks for any size.
std::vector<AskedSize> parse_sizes(std::string_view text, size_t rank);

/// "batch=1,length=5", also with colons or spaces.
std::map<std::string, int64_t> parse_symbolic_dims(std::span<const std::string> texts);

}  // namespace onnxsmith::api
