#pragma once

#include <stdexcept>
#include <string>

namespace steptime {

/// The user can mend this: a bad file, flag or value, or a job past a stated limit.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A job's faults kept its step from ending.
class HangError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A broken invariant, and so a fault in steptime.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw InternalError(std::string("internal error: expected that ") + invariant);
}

}  // namespace steptime
