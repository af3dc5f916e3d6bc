#include <fstream>

#include "tests/fuzz/readers.hpp"
#include "tests/support.hpp"

namespace steptime::testing {

TEST_CASE("Each reader answers or refuses the fuzzer's seeds and findings", "[fuzz]") {
  for (const auto& [name, read] : fuzzed_readers()) {
    for (const auto& file : std::filesystem::directory_iterator("tests/fuzz/inputs/" + name)) {
      std::ifstream stream(file.path(), std::ios::binary);
      const std::string bytes(std::istreambuf_iterator<char>(stream), {});
      // Its name says which is right.
      CAPTURE(file.path().string());
      if (file.path().filename().string().starts_with("refused-")) {
        CHECK_THROWS_AS(read(bytes), InputError);
      } else {
        CHECK_NOTHROW(read(bytes));
      }
    }
  }
}

}  // namespace steptime::testing
