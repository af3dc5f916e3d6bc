#include "planning/slowness.hpp"

#include <fmt/format.h>

#include "core/hashing.hpp"
#include "frameworks/load.hpp"
#include "tests/support.hpp"

namespace steptime::testing {

TEST_CASE("One hidden cause is listed, at its size", "[slowness][slow]") {
  using enum Suspect::Cause;
  int visible = 0;
  // A sanitized build only looks for faults, which a few jobs show as well as many.
  constexpr int jobs = STEPTIME_IS_SANITIZED != 0 ? 16 : 96;
  for (int seed = 0; seed < jobs; ++seed) {
    const auto pick = [&](int use, const std::vector<std::string>& values) {
      return values[hash_of(seed, use) % values.size()];
    };
    const Settings settings = scenario_settings(
        Value(
            json(
                R"({"parallel": {"gradient_sync": "last"}, "training": {"sequence_length": 1024, "accumulation": 3}})"),
            {"test"}),
        {"model.preset=" + pick(0, {"gpt2", "llama-3.2-1b", "pythia-1.4b"}), "model.num_hidden_layers=4",
         "cluster.preset=" + pick(1, {"dgx-a100", "dgx-h100", "aws-p4d"}), "cluster.nodes=" + pick(2, {"2", "3", "4"}),
         "parallel.strategy=" + pick(3, {"ddp", "zero1", "fsdp"}), "training.micro_batch=" + pick(4, {"2", "8"})});
    const double share = uniform(hash_of(seed, 5));
    const Duration usual = brief_result(settings).step_time();
    const int nics = load_scenario(settings).platform.cluster.network->nics_per_node;
    struct Hidden {
      Suspect::Cause cause;
      std::vector<std::string> changes;
      std::optional<double> size;
    };
    const std::array all{
        Hidden{tcp_fallback,
               {"cluster.network.transport=tcp", fmt::format("cluster.network.bandwidth={} Gbit/s", 1 + 9 * share)},
               nics * (1 + 9 * share) * 1.25e8},
        Hidden{no_p2p, {"cluster.fabric=pcie-no-p2p"}},
        Hidden{one_nic, {"cluster.network.nics_per_node=1"}},
        Hidden{sync_every_micro_batch, {"parallel.gradient_sync=every"}},
        Hidden{slow_link,
               {fmt::format(R"(faults=[{{"kind": "slow_link", "node": {}, "slowdown": {}}}])",
                            hash_of(seed, 6) % load_scenario(settings).platform.cluster.nodes.size(), 8 + 40 * share)},
               8 + 40 * share},
        Hidden{straggler,
               {fmt::format(R"(faults=[{{"kind": "slow_rank", "rank": {}, "slowdown": {}}}])", seed % 16,
                            1.3 + 2 * share)},
               1.3 + 2 * share},
        Hidden{slow_gpus, {fmt::format("cluster.gpu.kernels.step_factor={}", 1.2 + share)}, 1.2 + share},
        Hidden{data_loading,
               {fmt::format(R"(faults=[{{"kind": "pause", "when": "start", "duration": "{} s"}}])",
                            seconds(usual) * (0.3 + share)),
                "steps=1"},
               seconds(usual) * (0.3 + share)}};
    const Hidden& hidden = all.at(seed % all.size());
    const Duration measured = brief_result(settings.with(hidden.changes)).step_time();
    if (measured < usual.scaled(1.05)) continue;
    ++visible;

    CAPTURE(seed, hidden.changes);
    const std::vector<Suspect> suspects = explain_slowness(settings, measured, {}).suspects;
    const auto found = std::ranges::find(suspects, hidden.cause, &Suspect::cause);
    REQUIRE(found != suspects.end());
    CHECK(found->fit == Suspect::Fit::explains);
    if (!hidden.size) continue;
    const auto [min, max] = found->sizes.value_or(std::pair(found->size.value(), found->size.value()));
    CHECK_THAT(std::clamp(*hidden.size, min, max), WithinRel(*hidden.size, 0.05));
  }
  CHECK(visible >= jobs * (STEPTIME_IS_SANITIZED != 0 ? 2 : 3) / 4);
}

TEST_CASE("A cause of the wrong size is set aside, and no gap needs none", "[slowness]") {
  const auto measured_at = [](const char* time) {
    return json(command({"run", "scenarios/llama-3-8b-fsdp.json", "--measured", time, "--json"}).output)["measured"];
  };
  const Json slow = measured_at("41 s");
  CHECK_THAT(slow["ruled_out"].dump(), contains("one_nic"));
  CHECK_THAT(slow["causes"].dump(), contains("tcp_fallback") && contains("NET/Socket"));
  CHECK(measured_at("0.8 s")["causes"].empty());
  CHECK_THAT(command({"run", "scenarios/llama-3-8b-fsdp.json", "--measured", "41"}).errors,
             contains("--measured: expected a time"));
}

}  // namespace steptime::testing
