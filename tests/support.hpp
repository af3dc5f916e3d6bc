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

#include "core/hashing.hpp"
#include "sim/analysis/prediction.hpp"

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

/// The same draws on every platform, which the standard distributions do not promise.
class Dice {
 public:
  explicit Dice(int seed) : seed_(seed) {}

  int between(int least, int most) { return least + static_cast<int>(hash_of(seed_, ++draws_) % (most - least + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  Json pick(const std::vector<Json>& choices) { return choices[between(0, length(choices) - 1)]; }

 private:
  int seed_;
  int draws_ = 0;
};

/// A small job of any strategy on any kind of cluster, often with faults.
Json random_scenario(Dice& dice);

}  // namespace steptime::testing
