#include "run/session.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/progress.h"
#include "io/onnx.h"
#include "run/providers.h"
#include "run/values.h"

namespace onnxsmith::run {
namespace {

Owned<OrtSessionOptions> translate(const SessionOptions& options) {
  auto owned = create<OrtSessionOptions>(ort().CreateSessionOptions);
  OrtSessionOptions* out = owned.get();
  check(ort().SetSessionLogSeverityLevel(out, ORT_LOGGING_LEVEL_FATAL));
  check(ort().SetSessionGraphOptimizationLevel(
      out, options.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL));
  check(ort().SetIntraOpNumThreads(out, options.threads));
  if (options.brief) {
    check(ort().DisableCpuMemArena(out));
    check(ort().DisableMemPattern(out));
    check(ort().AddSessionConfigEntry(out, "session.disable_prepacking", "1"));
    check(ort().AddSessionConfigEntry(out, "session.intra_op.allow_spinning", "0"));
  }
  append_provider(out, options.provider);
  return owned;
}

template <typename GetName>
std::string port_name(GetName get_name, const OrtSession* session, size_t index) {
  char* text = ask<char*>(get_name, session, index, allocator());
  std::string name = text;
  check(ort().AllocatorFree(allocator(), text));
  return name;
}

bool is_sequence(const OrtTypeInfo* type) {
  const auto kind = ask<ONNXType>(ort().GetOnnxTypeFromTypeInfo, type);
  if (kind != ONNX_TYPE_OPTIONAL) return kind == ONNX_TYPE_SEQUENCE;
  const auto* optional =
      ask<const OrtOptionalTypeInfo*>(ort().CastTypeInfoToOptionalTypeInfo, type);
  return is_sequence(create<OrtTypeInfo>(ort().GetOptionalContainedTypeInfo, optional).get());
}

std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  return pointers;
}

/// Named values, in the form that the C API takes.
struct Feeds {
  std::vector<std::string> names;
  std::vector<const OrtValue*> values;
  std::vector<Borrowed> storage;

  const OrtValue* keep(Borrowed borrowed) {
    return storage.emplace_back(std::move(borrowed)).value.get();
  }

  void add(const std::string& name, Borrowed borrowed) {
    names.push_back(name);
    values.push_back(keep(std::move(borrowed)));
  }
};

Feeds make_feeds(std::span<const NamedTensor> inputs,
                 const std::unordered_set<std::string>& sequences) {
  Feeds feeds;
  std::unordered_map<std::string, std::vector<const OrtValue*>> elements;
  for (const auto& [name, tensor] : inputs) {
    const std::string stem = name.ends_with(']') ? name.substr(0, name.rfind('[')) : "";
    if (sequences.contains(stem)) {
      elements[stem].push_back(feeds.keep(borrow(tensor)));
    } else {
      feeds.add(name, borrow(tensor));
    }
  }
  for (const auto& [name, parts] : elements) {
    feeds.add(name, {.value = create<OrtValue>(ort().CreateValue, parts.data(), parts.size(),
                                               ONNX_TYPE_SEQUENCE)});
  }
  return feeds;
}

/// An output that is also an input is the fed memory itself, which the output does not own.
void detach_from(const Feeds& feeds, Tensor& output) {
  const std::optional<Buffer> stored =
      output.dtype() != DType::String ? output.stored() : std::nullopt;
  if (!stored) return;
  const auto shares = [&](const Borrowed& fed) {
    return fed.elements.bytes.data() == stored->bytes.data();
  };
  if (std::ranges::any_of(feeds.storage, shares)) {
    output = Tensor::copy_of(output.dtype(), output.dims(), stored->bytes);
  }
}

using Clock = std::chrono::steady_clock;

struct Deadline {
  std::optional<double> seconds;
  Clock::time_point start = Clock::now();

  bool passed() const {
    return seconds && std::chrono::duration<double>(Clock::now() - start).count() > *seconds;
  }
};

/// While it lives, ends a run at the deadline, or when the user asks to stop.
class Watch {
 public:
  Watch(OrtRunOptions* run, const Deadline& deadline)
      : thread_([this, run, deadline](const std::stop_token& stop) {
          if (must_end(stop, deadline)) ort().ReleaseStatus(ort().RunOptionsSetTerminate(run));
        }) {}

 private:
  bool must_end(const std::stop_token& stop, const Deadline& deadline) {
    constexpr std::chrono::milliseconds kPeriod(50);
    std::unique_lock lock(mutex_);
    try {
      while (!wake_.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) {
        check_interrupt();
        if (deadline.passed()) return true;
      }
    } catch (const Interrupted&) {
      return true;
    }
    return false;
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

}  // namespace

struct Session::State {
  Owned<OrtSession> session;
  bool interruptible;
  std::vector<std::string> outputs;
  std::unordered_set<std::string> sequence_inputs;

  State(Owned<OrtSession> loaded, const SessionOptions& options)
      : session(std::move(loaded)), interruptible(options.brief) {
    for (size_t i = 0; i < ask<size_t>(ort().SessionGetOutputCount, session.get()); ++i) {
      outputs.push_back(port_name(ort().SessionGetOutputName, session.get(), i));
    }
    for (size_t i = 0; i < ask<size_t>(ort().SessionGetInputCount, session.get()); ++i) {
      if (is_sequence(create<OrtTypeInfo>(ort().SessionGetInputTypeInfo, session.get(), i).get())) {
        sequence_inputs.insert(port_name(ort().SessionGetInputName, session.get(), i));
      }
    }
  }
};

Session::Session(const std::string& path, const SessionOptions& options)
    : state_(std::make_unique<State>(create<OrtSession>(ort().CreateSession, environment(),
                                                        path.c_str(), translate(options).get()),
                                     options)) {}

Session::Session(ir::Model& model, const SessionOptions& options) {
  const auto translated = translate(options);
  const io::Skeleton skeleton = io::serialize_skeleton(model);
  Feeds weights;
  for (const auto& [name, tensor] : skeleton.weights) weights.add(name, borrow_weight(tensor));
  if (!weights.names.empty()) {
    check(ort().AddExternalInitializers(translated.get(), c_strings(weights.names).data(),
                                        weights.values.data(), weights.values.size()));
  }
  state_ = std::make_unique<State>(
      create<OrtSession>(ort().CreateSessionFromArray, environment(), skeleton.bytes.data(),
                         skeleton.bytes.size(), translated.get()),
      options);
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<NamedTensor> Session::run(std::span<const NamedTensor> inputs,
                                      std::optional<double> most_seconds) const {
  const Feeds feeds = make_feeds(inputs, state_->sequence_inputs);
  const auto options = create<OrtRunOptions>(ort().CreateRunOptions);
  std::vector<OrtValue*> results(state_->outputs.size());
  const Deadline deadline{.seconds = most_seconds};
  std::optional<Watch> watch;
  if (state_->interruptible || most_seconds) watch.emplace(options.get(), deadline);
  OrtStatus* status = ort().Run(state_->session.get(), options.get(), c_strings(feeds.names).data(),
                                feeds.values.data(), feeds.values.size(),
                                c_strings(state_->outputs).data(), results.size(), results.data());
  watch.reset();
  std::vector<Owned<OrtValue>> owned(results.begin(), results.end());
  try {
    check(status);
  } catch (const Error&) {
    check_interrupt();
    if (deadline.passed()) throw Timeout(formatted("it did not finish in {:.0f} s", *most_seconds));
    throw;
  }

  std::vector<NamedTensor> outputs;
  for (size_t i = 0; i < owned.size(); ++i)
    append_tensors(std::move(owned[i]), state_->outputs[i], outputs);
  for (NamedTensor& output : outputs) detach_from(feeds, output.tensor);
  return outputs;
}

}  // namespace onnxsmith::run
