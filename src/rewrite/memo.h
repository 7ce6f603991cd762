// What rules remember from node to node, such as a table of the values that they have met.
#pragma once

#include <memory>
#include <unordered_map>

namespace onnxsmith::rewrite {

/// Lasts for one run of the driver, so that a replay starts from the same state.
class Memo {
 public:
  /// Becomes this thread's memo until its end.
  Memo();
  Memo(const Memo&) = delete;
  Memo& operator=(const Memo&) = delete;
  ~Memo();

  /// The run's one `T`, which starts empty. Throws outside of a run.
  template <typename T>
  static T& get() {
    static constexpr char kKey = 0;
    std::shared_ptr<void>& entry = current().entries_[&kKey];
    if (!entry) entry = std::make_shared<T>();
    return *static_cast<T*>(entry.get());
  }

 private:
  static Memo& current();

  Memo* outer_;
  std::unordered_map<const void*, std::shared_ptr<void>> entries_;
};

}  // namespace onnxsmith::rewrite
