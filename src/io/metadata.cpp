#include "io/metadata.h"

#include "io/onnx_fields.h"
#include "io/wire.h"

namespace onnxsmith::io {
namespace {

constexpr uint32_t kModelDomain = 4;
constexpr uint32_t kModelVersion = 5;
constexpr uint32_t kModelDocString = 6;
constexpr uint32_t kModelMetadata = 14;
constexpr uint32_t kNodeMetadata = 9;

Metadata entries(std::string_view extras, uint32_t number) {
  Metadata metadata;
  for (const wire::Field& field : wire::Fields(extras)) {
    if (field.number != number) continue;
    metadata.emplace_back(wire::find_bytes(field.bytes(), EntryField::Key),
                          wire::find_bytes(field.bytes(), EntryField::Value));
  }
  return metadata;
}

}  // namespace

Metadata metadata_of(const ir::Model& model) { return entries(model.extras, kModelMetadata); }

Metadata metadata_of(const ir::Node& node) { return entries(node.extras, kNodeMetadata); }

void set_metadata(ir::Model& model, const Metadata& metadata) {
  wire::Message extras;
  for (const wire::Field& field : wire::Fields(model.extras)) {
    if (field.number != kModelMetadata) extras.verbatim(field.whole);
  }
  for (const auto& [key, value] : metadata) {
    extras.nested(kModelMetadata,
                  wire::Message().bytes(EntryField::Key, key).bytes(EntryField::Value, value));
  }
  model.extras = extras.str();
}

Description description_of(const ir::Model& model) {
  const auto version = wire::find(model.extras, kModelVersion);
  return {.domain = std::string(wire::find_bytes(model.extras, kModelDomain)),
          .doc_string = std::string(wire::find_bytes(model.extras, kModelDocString)),
          .model_version = version ? version->integer() : 0};
}

}  // namespace onnxsmith::io
