#pragma once

#if STEPTIME_CATCH_VERSION >= 3
#include <catch2/catch_all.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <filesystem>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "sim/analysis/prediction.hpp"
#include "tests/namespaces.hpp"
#include "tests/random_cases.hpp"

namespace steptime::testing {

using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;
#if STEPTIME_CATCH_VERSION >= 3
inline auto contains(const std::string& part) { return Catch::Matchers::ContainsSubstring(part); }
#else
inline auto contains(const std::string& part) { return Catch::Matchers::Contains(part); }
#endif

Json json(const std::string& text);
/// `base` with `patch` merged into it.
Json with(Json base, const std::string& patch);
/// A file of tests/data.
Json data(const std::string& name);

Scenario scenario_of(const Json& scenario);
Platform platform_of(const Json& scenario);
Prediction predicted(const Json& scenario);
/// What `run` says of the job's bottleneck.
std::string explanation_of(const Scenario& scenario, const Prediction& prediction);
/// Rank 0's, as "all_gather:1024/4 ...".
std::string collectives_of(const Prediction& prediction);
double collective_seconds(const Json& scenario, Operation operation, Bytes size);

struct Outcome {
  int status;
  std::string output;
  std::string errors;
};

Outcome command(const std::vector<std::string>& words, const std::string& input = "");

/// An empty folder that lasts as long as this does.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string path(const std::string& name) const { return (path_ / name).string(); }
  std::string write(const std::string& name, const std::string& text) const;

 private:
  std::filesystem::path path_;
};

/// Runs a shell command in the folder, with the programs on its PATH.
Outcome shell(const ScratchFolder& folder, const std::string& line);

}  // namespace steptime::testing
