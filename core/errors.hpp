#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace steptime::inline core {

/// An error that the user can fix: a bad file, flag or value, or a job past a stated limit.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A job's faults kept its step from ending.
class HangError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A broken invariant, and so a bug in steptime.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// Returns the error message of the last failed system call.
inline std::string last_system_error() { return std::generic_category().message(errno); }

inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw InternalError(std::string("internal error: expected that ") + invariant);
}

/// Calls `read`, and puts "PLACE: " before any InputError from it. The place is a file's name, say, or an option's.
template <class Read>
auto at_place(std::string_view place, Read read) -> decltype(read()) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError(std::string(place) + ": " + error.what());
  }
}

}  // namespace steptime::inline core
