// Puts an encoded model into files or memory.
#include <unistd.h>

#include <filesystem>
#include <limits>

#include "io/file_plan.h"
#include "io/libonnx.h"
#include "io/onnx.h"
#include "io/onnx_encoder.h"
#include "tensor/stream.h"

namespace onnxsmith::io {
namespace {

namespace fs = std::filesystem;

/// Protobuf's parser keeps a few bytes of the range of an int for itself.
constexpr uint64_t kLargestMessage = std::numeric_limits<int32_t>::max() - 64;
/// ONNX's checker takes a location with this prefix for memory.
constexpr std::string_view kInMemory = "#memory";

/// Runtimes map large weights, which takes a boundary of 64 kB on Windows.
uint64_t aligned(uint64_t offset, uint64_t size) {
  const uint64_t alignment = size >= (1U << 20U) ? 65536 : 64;
  return (offset + alignment - 1) / alignment * alignment;
}

wire::Message within_limit(wire::Message message, std::string_view way_out) {
  if (message.size() > kLargestMessage) {
    fail("the model takes {}, but protobuf holds at most 2 GB. {}", human_bytes(message.size()),
         way_out);
  }
  return message;
}

void write_message(const wire::Message& message, OutputFile& file) {
  std::vector<tensor::Placement> placements;
  uint64_t filled = 0;
  for (const wire::Message::Hole& hole : message.holes()) {
    placements.push_back({.tensor = hole.tensor, .offset = hole.position + filled});
    filled += hole.tensor.byte_size();
  }
  file.reserve(message.size());
  tensor::write_tensors(file, placements);

  Bytes framing = wire::as_bytes(message.framing());
  uint64_t offset = 0;
  for (const tensor::Placement& next : placements) {
    file.write_at(offset, framing.first(next.offset - offset));
    framing = framing.subspan(next.offset - offset);
    offset = next.offset + next.tensor.byte_size();
  }
  file.write_at(offset, framing);
}

/// A model and the contents of its data file.
struct SplitModel {
  wire::Message message;
  std::vector<tensor::Placement> weights;
  uint64_t data_size = 0;
};

SplitModel split_off_weights(ir::Model& model, const std::string& data_path) {
  const std::string location = fs::path(data_path).filename();
  SplitModel split;
  const auto place = [&](const Weight& weight) {
    const uint64_t offset = aligned(split.data_size, weight.tensor.byte_size());
    split.weights.push_back({.tensor = weight.tensor, .offset = offset});
    split.data_size = offset + weight.tensor.byte_size();
    return ExternalPlace{.location = location, .offset = offset};
  };
  split.message = within_limit(encode_model(model, {.place = place}),
                               "Its nodes, strings and sparse tensors cannot go to a data file");
  return split;
}

/// Makes `to` a second name of `from`, in one step.
void link_over(const std::string& from, const std::string& to) {
  const std::string spare = from + ".link";
  std::error_code error;
  fs::create_hard_link(from, spare, error);
  if (error) fs::copy_file(from, spare, error);
  if (!error) fs::rename(spare, to, error);
  if (!error) return;
  const std::string cause = error.message();
  fs::remove(spare, error);
  fail("cannot write {}: {}. The model is complete, but has its weights in {}", quote(to), cause,
       quote(from));
}

/// No single rename swaps two files. So that the model on disk always matches the data that it
/// names, it names the new data by a passing name while the old is replaced.
void replace_both(ir::Model& model, const SplitModel& split, OutputFile& file,
                  const std::string& data_path, bool sync) {
  check_writable(data_path);
  std::error_code ignored;
  std::string passing_path = formatted("{}.{}", data_path, ::getpid());
  while (fs::exists(passing_path, ignored)) passing_path += '_';
  OutputFile data(passing_path);
  OutputFile passing_model(file.path());
  tensor::write_tensors(data, split.weights);
  write_message(split_off_weights(model, passing_path).message, passing_model);
  data.commit(sync);
  try {
    passing_model.commit(sync);
  } catch (const Error&) {
    fs::remove(passing_path, ignored);
    throw;
  }
  link_over(passing_path, data_path);
  try {
    file.commit(sync);
  } catch (const Error&) {
    // The `onnx` package refuses a data file that has two names.
    fs::remove(data_path, ignored);
    throw;
  }
  fs::remove(passing_path, ignored);
}

Written write_with_data_file(ir::Model& model, OutputFile& file, bool sync) {
  const std::string data_path = file.path() + ".data";
  const SplitModel split = split_off_weights(model, data_path);
  write_message(split.message, file);
  if (split.weights.empty()) {
    file.commit(sync);
    return {.bytes = split.message.size()};
  }
  std::error_code ignored;
  if (fs::exists(file.path(), ignored) && fs::exists(data_path, ignored)) {
    replace_both(model, split, file, data_path, sync);
  } else {
    OutputFile data(data_path);
    tensor::write_tensors(data, split.weights);
    data.commit(sync);
    file.commit(sync);
  }
  return {.bytes = split.message.size() + split.data_size, .data_path = data_path};
}

}  // namespace

Written write_model(ir::Model& model, const std::string& path, const WriteOptions& options) {
  OutputFile file(path);
  if (options.external_data == true)
    return write_with_data_file(model, file, options.replaces_source);
  wire::Message whole = encode_model(model);
  if (!options.external_data && whole.size() > kLargestMessage) {
    return write_with_data_file(model, file, options.replaces_source);
  }
  whole = within_limit(std::move(whole), "Allow external data");
  write_message(whole, file);
  file.commit(options.replaces_source);
  return {.bytes = whole.size()};
}

std::string serialize_model(ir::Model& model) {
  return within_limit(encode_model(model), "Write it to a path instead").str();
}

std::string print_text(ir::Model& model) {
  const EncodeOptions options = {.inferred_value_info = false};
  return proto_to_text(within_limit(encode_model(model, options), "It cannot be printed").str());
}

Skeleton serialize_skeleton(ir::Model& model) {
  Skeleton skeleton;
  const auto place = [&](const Weight& weight) -> std::optional<ExternalPlace> {
    if (weight.main_graph_name.empty()) return std::nullopt;
    skeleton.weights.push_back(
        {.name = std::string(weight.main_graph_name), .tensor = weight.tensor});
    return ExternalPlace{.location = kInMemory};
  };
  skeleton.bytes = within_limit(encode_model(model, {.place = place}),
                                "Only the main graph's initializers can stay outside")
                       .str();
  return skeleton;
}

int64_t count_written_nodes(const ir::Model& model) {
  int64_t count = plan_file(model.graph()).node_count();
  for (const ir::Function& function : model.functions)
    count += plan_file(*function.body).node_count();
  return count;
}

void check_model(ir::Model& model) {
  const auto place = [](const Weight& /*weight*/) { return ExternalPlace{.location = kInMemory}; };
  check_proto(within_limit(encode_model(model, {.place = place}), "It cannot be checked").str());
}

}  // namespace onnxsmith::io
