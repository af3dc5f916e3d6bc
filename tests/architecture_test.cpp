#include "core/plain_text.hpp"
#include "core/text_file.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// A file may include from its own folder and from those before it. docs/architecture.md has the same order.
constexpr std::array<std::string_view, 23> folder_order{"core/",
                                                        "models/",
                                                        "topologies/",
                                                        "sim/collectives/",
                                                        "sim/network/",
                                                        "sim/compute/",
                                                        "sim/engine/",
                                                        "sim/memory/",
                                                        "sim/training/",
                                                        "sim/scenario/",
                                                        "sim/analysis/",
                                                        "frameworks/",
                                                        "planning/",
                                                        "validate/measurements/",
                                                        "validate/fit/",
                                                        "validate/runner/",
                                                        "validate/transports/",
                                                        "report/",
                                                        "apps/lessons/",
                                                        "apps/web/",
                                                        "apps/cli/",
                                                        "apps/api/",
                                                        "apps/python/"};

std::ptrdiff_t layer_of(std::string_view path) {
  // The presets of sim/ come before any of its code.
  if (path.starts_with("sim/catalogs.hpp")) path = "sim/collectives/";
  return std::ranges::find_if(folder_order, [&](std::string_view folder) { return path.starts_with(folder); }) -
         folder_order.begin();
}

std::map<std::string, std::string> product_sources() {
  std::map<std::string, std::string> sources;
  for (const std::string_view folder : folder_order) {
    for (const auto& file : std::filesystem::recursive_directory_iterator(folder.substr(0, folder.find('/')))) {
      const std::string path = file.path().string();
      if ((path.ends_with("pp") || path.ends_with(".cu")) && !sources.contains(path))
        sources[path] = read_text_file(path);
    }
  }
  return sources;
}

}  // namespace

TEST_CASE("Includes run one way", "[architecture]") {
  constexpr std::string_view directive = "#include \"";
  const std::map<std::string, std::string> sources = product_sources();
  REQUIRE(sources.contains("sim/engine/engine.cpp"));
  for (const auto& [path, text] : sources) {
    CAPTURE(path);
    CHECK(layer_of(path) < std::ssize(folder_order));
    for (const std::string& line : lines_of(text)) {
      if (!line.starts_with(directive)) continue;
      const std::string header = line.substr(directive.size());
      CAPTURE(header);
      CHECK(layer_of(header.starts_with("steptime/") ? "apps/api/" : header) <= layer_of(path));
    }
  }
}

TEST_CASE("Library code never prints or exits, and only the transports know of MPI and CUDA", "[architecture]") {
  for (const auto& [path, text] : product_sources()) {
    Names banned;
    if (!path.starts_with("apps/cli/"))
      banned = {"<iostream>", "fmt::print", "printf(", "std::exit", "_Exit", "std::abort"};
    if (!path.starts_with("validate/transports/"))
      banned.insert(banned.end(), {"<mpi.h>", "<nccl.h>", "<cuda", "<cublas"});
    for (const std::string_view word : banned) {
      CAPTURE(path, word);
      CHECK(text.find(word) == std::string::npos);
    }
  }
}

TEST_CASE("The default build compiles nothing of steptime-validate's command line", "[architecture]") {
  const Outcome outcome =
      shell(ScratchFolder(), "cmake -S '" STEPTIME_ROOT "' -B . -DSTEPTIME_UNITY=OFF >&2 && cat compile_commands.json");
  CHECK_THAT(outcome.output, contains("apps/cli/base/outputs.cpp") && !contains("apps/cli/validate/"));
}

}  // namespace steptime::testing
