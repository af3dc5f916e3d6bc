#include <sstream>

#include "apps/cli/base/progress_bar.hpp"
#include "report/answer.hpp"
#include "tests/support.hpp"

namespace steptime::testing {

TEST_CASE("A run reports each stage from its start to near its end, and can be stopped", "[cli]") {
  const report::RunRequest request{scenario_settings(Value(json(R"({"model": "gpt2", "cluster": "dgx-h100", "steps": 9,
      "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 1024, "micro_batch": 16},
      "faults": [{"kind": "jitter", "sigma": 0.01}, {"kind": "slow_rank", "rank": 2, "slowdown": 2}]})"),
                                                           {"test"}))};
  std::map<std::string, std::vector<double>> shares;
  report::answer(
      request,
      {{1, Progress([&](std::string_view stage, double share) { shares[std::string(stage)].push_back(share); })}});
  for (const char* stage : {"simulating", "simulating without stragglers"}) {
    REQUIRE(shares[stage].size() > 100);
    CHECK(std::ranges::is_sorted(shares[stage]));
    CHECK(shares[stage].front() == 0);
    CHECK_THAT(shares[stage].back(), WithinAbs(0.92, 0.08));
  }
  const Progress stopping([](std::string_view /*stage*/, double share) {
    if (share > 0.5) throw std::range_error("stopped");
  });
  CHECK_THROWS_AS(report::answer(request, {{1, stopping}}), std::range_error);
}

TEST_CASE("A run gives the same answer on any count of threads", "[cli][threads]") {
  const report::RunRequest request{scenario_settings(Value(json(R"({"model": "gpt2", "cluster": "dgx-h100",
      "parallel": {"framework": "megatron", "pipeline": 4}, "training": {"sequence_length": 64, "accumulation": 8},
      "faults": [{"kind": "slow_rank", "rank": 2, "slowdown": 2}]})"),
                                                           {"test"}))};
  CHECK(report::answer(request, {{4}}).data == report::answer(request, {{1}}).data);
}

TEST_CASE("The progress bar waits, draws itself unprompted, and leaves a clean line", "[cli][threads]") {
  std::ostringstream terminal;
  cli::ProgressBar(terminal, std::chrono::hours(1)).show("simulating", 0.5);
  CHECK(terminal.str().empty());
  {
    cli::ProgressBar bar(terminal, std::chrono::milliseconds(1));
    bar.show("simulating", 0.5);
    bar.show("simulating", 0.2);
    for (bool is_drawn = false; !is_drawn; std::this_thread::yield())
      bar.make_way([&] { is_drawn = terminal.str().find("% simulating") != std::string::npos; });
  }
  CHECK_THAT(terminal.str(), contains("[###############               ]  50% simulating"));
  CHECK(terminal.str().ends_with("\r\033[K"));
}

}  // namespace steptime::testing
