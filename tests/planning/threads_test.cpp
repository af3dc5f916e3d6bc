#include "tests/support.hpp"

namespace steptime::testing {

// Small, so that ThreadSanitizer can afford it.
TEST_CASE("Plans, advice and causes of slowness are the same on any threads", "[threads]") {
  using Words = std::vector<std::string>;
  const Words asked = GENERATE(Words{"plan", "--set", "parallel.tensor=1", "--set", "parallel.pipeline=1"},
                               Words{"run", "--advise", "--measured", "20ms"});
  const auto answer_on = [&](const char* threads) {
    Words all = asked;
    all.insert(all.end(), {"-", "--json", "--threads", threads});
    return command(all, R"({"model": {"preset": "small-llama", "num_hidden_layers": 2},
        "cluster": {"preset": "dgx-a100", "nodes": 2, "gpus_per_node": 2},
        "training": {"sequence_length": 64, "global_batch": 8}})");
  };
  const Outcome alone = answer_on("1");
  REQUIRE(alone.status == 0);
  CHECK(answer_on("4").output == alone.output);
}

}  // namespace steptime::testing
