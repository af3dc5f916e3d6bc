#if STEPTIME_CATCH_VERSION >= 3
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <filesystem>

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  std::filesystem::current_path(STEPTIME_ROOT);
  return Catch::Session().run(count, words);
}
