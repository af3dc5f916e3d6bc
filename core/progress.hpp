// How long work tells its caller how far it has got.
#pragma once

#include <functional>
#include <string_view>

namespace steptime::inline core {

class Progress {
 public:
  /// Gets a stage's name and the share of it that is done, on one thread at a time. It may throw to stop the work.
  using Listener = std::function<void(std::string_view stage, double share)>;

  /// The default tells nobody.
  Progress() = default;
  explicit Progress(Listener listener) : listener_(std::move(listener)) {}

  void operator()(double share) const {
    if (listener_) listener_(stage_, first_ + share * (last_ - first_));
  }

  /// Begins a stage, whose share runs from zero again. Its `name` must outlive the work.
  Progress stage(std::string_view name) const {
    Progress begun(listener_);
    begun.stage_ = name;
    begun(0);
    return begun;
  }

  /// Returns the Progress of part `index`, of `parts` equal parts of this work.
  Progress part(int index, int parts) const {
    Progress own = *this;
    own.first_ = first_ + (last_ - first_) * index / parts;
    own.last_ = first_ + (last_ - first_) * (index + 1) / parts;
    return own;
  }

 private:
  Listener listener_;
  std::string_view stage_;
  double first_ = 0;
  double last_ = 1;
};

}  // namespace steptime::inline core
