#pragma once

#include <map>

#include "core/units.hpp"

namespace steptime::inline core {

/// Numbers distinct keys from zero, in the order in which they first appear.
template <class Key>
class Numbering {
 public:
  int operator()(const Key& key) { return numbers_.try_emplace(key, count()).first->second; }
  int count() const { return length(numbers_); }

 private:
  std::map<Key, int> numbers_;
};

}  // namespace steptime::inline core
