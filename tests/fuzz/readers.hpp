// Every reader of users' input, as libFuzzer and the tests of its findings call them.
#pragma once

#include <map>
#include <string>

#include "tests/namespaces.hpp"

namespace steptime::testing {

/// By name. Each takes any bytes, and may throw InputError; anything else that it throws is a fault.
std::map<std::string, void (*)(const std::string&)> fuzzed_readers();

}  // namespace steptime::testing
