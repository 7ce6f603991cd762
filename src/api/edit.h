// Changes to the ends of a model. They are made in the order of the options below, and each is
// verified against what it was made from.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "api/check_options.h"
#include "api/inspect.h"
#include "api/result.h"
#include "api/source.h"

namespace onnxsmith::api {

/// The model's own input becomes (scale * image - mean) / deviation.
struct ImageOptions {
  /// By default, the float inputs of rank 4 that look like images.
  std::vector<std::string> inputs;
  bool nhwc = false;
  bool uint8 = false;
  /// By default 1/255 for uint8, unless a mean or a deviation above 1 shows that they count in
  /// pixel values; else 1.
  std::optional<double> scale;
  /// None, one, or one for each channel.
  std::vector<double> mean, deviation;
};

/// An item of a list is a name, or several with commas between. A tensor that is renamed answers to
/// both of its names.
struct EditOptions {
  /// Outputs or inner tensors, in their new order.
  std::vector<std::string> keep_outputs;
  std::vector<std::string> add_outputs;
  std::vector<std::string> remove_outputs;
  /// Inner tensors that become inputs.
  std::vector<std::string> cut_inputs;
  /// As `change_shapes` takes them.
  std::vector<std::string> shapes;
  ImageOptions image;
  /// For the int64 inputs and outputs.
  bool int32 = false;
  /// Of tensors and dynamic axes, all at once: old, new.
  std::vector<std::pair<std::string, std::string>> renames;
  /// A key without a value is removed.
  std::vector<std::pair<std::string, std::optional<std::string>>> metadata;

  bool verify = true;
  /// As in `io::WriteOptions`.
  std::optional<bool> external_data;
  std::optional<std::string> report;
  /// Its inputs are in the form that the original takes.
  CheckOptions check;
};

struct EditResult : Result {
  std::vector<Port> inputs, outputs;
  /// What was done, a sentence each.
  std::vector<std::string> changes;
  /// The serialized model, if it was given no path.
  std::string model;
};

/// Verifies before it writes, and throws `Mismatch` for a difference. The output may replace the
/// source.
EditResult edit(const Source& source, const std::optional<std::string>& path,
                const EditOptions& options);

std::string to_json(const EditResult& result);

// Options as users type them.

/// "a=b, c=d"
std::vector<std::pair<std::string, std::string>> parse_renames(const std::string& text);
/// "0.485, 0.456, 0.406", "[0.5 0.5 0.5]" or "1/255". Messages call it `label`.
std::vector<double> parse_numbers(const std::string& text, const std::string& label);
/// One such number.
double parse_scale(const std::string& text);

}  // namespace onnxsmith::api
