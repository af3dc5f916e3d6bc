#include "report/answer.hpp"
#include "report/render.hpp"
#include "tests/support.hpp"

namespace steptime::testing {

TEST_CASE("One figure shows in the text, the JSON and the page", "[report]") {
  Report report("Title", "");
  report.figure("memory.spare_bytes", "Spare", gibibytes(2));
  report.figure("wait_s", "Wait", milliseconds(250));
  CHECK(render_text(report) == "Spare       2 GiB\nWait        250 ms\n");
  CHECK(json(render_json(report)) == json(R"({"memory": {"spare_bytes": 2147483648}, "wait_s": 0.25})"));
  CHECK(page_data(report)["parts"] ==
        json(R"([{"text": "2 GiB", "label": "Spare"}, {"text": "250 ms", "label": "Wait"}])"));
}

TEST_CASE("A page puts a lead first and an appendix last, and each form leaves out what is for another", "[report]") {
  Report report;
  report.open_appendix("Assumptions");
  report.say("first");
  report.open("Step");
  report.show("bars", Report::Medium::text);
  report.tabulate({{"cell"}}, "<", Report::Medium::html);
  report.open_lead("Advice");
  report.say("last");
  CHECK(render_text(report) == "first\n\nbars\n\nlast\n");
  const Json parts = page_data(report)["parts"];
  REQUIRE(parts.size() == 6);
  CHECK(parts[1]["text"] == "last");
  CHECK(parts[2]["heading"] == "Step");
  CHECK(parts[3].contains("table"));
  CHECK(parts[5]["text"] == "first");
}

TEST_CASE("A caller hears of a warning even if an error follows", "[report]") {
  const Json job = json(R"({"model": "gpt2", "cluster": "dgx-h100", "parallel": {"prefetch": 2},
      "training": {"sequence_length": 64}, "faults": [{"kind": "skip_collective", "rank": 1, "index": 9999}]})");
  std::vector<std::string> paths;
  const Caller caller{.notify = [&](const Diagnostic& diagnostic) { paths.push_back(diagnostic.path); }};
  CHECK_THROWS_AS(answer(RunRequest{scenario_settings(Value(job, {"job.json"}))}, caller), InputError);
  CHECK(paths == std::vector<std::string>{"parallel.prefetch"});
}

}  // namespace steptime::testing
