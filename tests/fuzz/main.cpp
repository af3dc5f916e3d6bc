// libFuzzer's way in. STEPTIME_READER names the reader, and `./dev fuzz` runs each.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <random>

#include <nlohmann/json.hpp>

#include "core/errors.hpp"
#include "tests/fuzz/readers.hpp"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

/// Nearly every change to the bytes of JSON breaks its syntax, so most of these change one value and keep it.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room, unsigned seed) {
  static const auto awkward =
      nlohmann::json::parse(R"([0, 1, 2, 3, 4, 7, 8, 64, -1, 0.5, 1e-300, 1e300, 1000000, 2147483647,
      4294967296, 9223372036854775807, true, false, null, "", [], {}, "0 s", "1e6 s", "1 B", "9000 PB", "1 bit/s"])");
  std::minstd_rand random(seed);
  nlohmann::json document = nlohmann::json::parse(data, data + size, nullptr, false);
  if (!document.is_structured() || random() % 4 == 0) return LLVMFuzzerMutate(data, size, room);

  nlohmann::json* value = &document;
  while (value->is_structured() && !value->empty() && (value == &document || random() % 16 != 0))
    value = &*std::next(value->begin(), static_cast<int>(random() % value->size()));
  if (value->is_string() && random() % 2 == 0) {
    std::vector<std::uint8_t> word(64);
    const auto& before = value->get_ref<const std::string&>();
    const std::size_t kept = random() % 2 * std::min(before.size(), word.size());
    std::copy_n(before.begin(), kept, word.begin());
    word.resize(LLVMFuzzerMutate(word.data(), kept, word.size()));
    *value = std::string(word.begin(), word.end());
  } else {
    *value = awkward[random() % awkward.size()];
  }
  const std::string text = document.dump(-1, ' ', false, nlohmann::json::error_handler_t::ignore);
  return std::copy_n(text.begin(), std::min(text.size(), room), data) - data;
}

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
// NOLINTEND(readability-identifier-naming)
