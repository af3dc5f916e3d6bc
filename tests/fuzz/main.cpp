// libFuzzer's way in. STEPTIME_READER names the reader, and `./dev fuzz` runs each.
#include <cstdint>
#include <cstdlib>

#include "core/errors.hpp"
#include "tests/fuzz/readers.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const char* name = std::getenv("STEPTIME_READER");
  static const auto read = steptime::testing::fuzzed_readers().at(name == nullptr ? "json" : name);
  try {
    read(std::string(data, data + size));
  } catch (const steptime::InputError&) {
    // A refusal is a right answer.
  }
  return 0;
}
