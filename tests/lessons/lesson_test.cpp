#include "apps/lessons/lessons.hpp"
#include "core/plain_text.hpp"
#include "core/text_file.hpp"
#include "report/layout.hpp"
#include "report/render.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// The numbers that begin the cells of one column of a lesson's first table, without its heading.
std::vector<double> column_of(const std::string& lesson, int column) {
  const Json parts = json(command({"lesson", lesson, "--json"}).output).at("parts");
  const Json& rows = std::ranges::find_if(parts, [](const Json& part) { return part.contains("table"); })->at("table");
  std::vector<double> numbers;
  for (std::size_t row = 1; row < rows.size(); ++row) {
    std::string cell = rows[row][column];
    std::erase(cell, ',');
    numbers.push_back(std::stod(cell) * (cell.ends_with(" ms") ? 1e-3 : 1));
  }
  return numbers;
}

}  // namespace

TEST_CASE("The lessons' simulated figures are those of the papers", "[teaching]") {
  // Figure 1 of the ZeRO paper (arXiv 1910.02054), in GB.
  CHECK(column_of("zero", 3) == std::vector{120.0, 31.4, 16.6, 1.9});

  // 500M gradients of two bytes take 0.08 s over one link of 100 Gbit/s.
  const std::vector<double> ranks = column_of("ring", 0);
  const std::vector<double> server = column_of("ring", 2);
  const std::vector<double> ring = column_of("ring", 5);
  REQUIRE(ranks.size() > 2);
  for (std::size_t row = 0; row < ranks.size(); ++row) {
    CHECK_THAT(server[row], WithinRel(2 * (ranks[row] - 1) * 0.08, 0.02));
    CHECK_THAT(ring[row], WithinRel(2 * (ranks[row] - 1) / ranks[row] * 0.08, 0.02));
  }

  // Splitting a batch changes its gradient only by a few roundings of a float.
  for (const double difference : column_of("gradients", 2)) CHECK(difference < 1e-6);
}

TEST_CASE("Every lesson runs, as do the scenarios that it exports", "[teaching][slow]") {
  for (const Json& lesson : list_lessons()) {
    const ScratchFolder folder;
    const Outcome outcome = command({"lesson", lesson["name"], "--export", folder.path("")});
    CAPTURE(lesson.dump(), outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK_THAT(outcome.errors, !contains("warning"));
    for (const std::string& line : lines_of(outcome.output)) CHECK(line.size() <= screen_width);
    for (const auto& file : std::filesystem::directory_iterator(folder.path("")))
      CHECK(command({"run", file.path()}).status == (file.path().stem() == "silent-failures-skipped" ? 3 : 0));
  }
}

TEST_CASE("Each exercise shows what it claims", "[teaching][slow]") {
  // A claim bounds a figure under the exercise's change, or its ratio to the figure without that change.
  for (const Json& lesson : list_lessons()) {
    const std::string name = lesson["name"];
    const Figures before = run_lesson(name, {}).figures;
    const Json file = json(read_text_file("apps/lessons/presets/lessons/" + name + ".json"));
    for (const Json& exercise : file["exercises"]) {
      const LessonResult after = run_lesson(name, exercise["try"]);
      CHECK(after.warnings.empty());
      CHECK(!exercise["claims"].empty());
      for (const auto& claim : exercise["claims"].items()) {
        CAPTURE(name, exercise["try"].dump(), claim.key());
        const double value = after.figures.at(claim.key()).json;
        const double found =
            claim.value().contains("ratio") ? value / before.at(claim.key()).json.get<double>() : value;
        CHECK(found >= claim.value().front()[0].get<double>());
        CHECK(found <= claim.value().front()[1].get<double>());
      }
    }
  }
}

TEST_CASE("A student can redo a lesson's sum from the inputs that it prints", "[teaching]") {
  // A is 2 x 15 hops over two links of 5 us, and S is 2,048 x 32,768 gradients of two bytes.
  const std::string text = command({"lesson", "small-tensors"}).output;
  for (const char* input : {"300 us", "134.2 MB", "25 GB/s"}) CHECK_THAT(text, contains(input));
  const std::vector<double> calls = column_of("small-tensors", 1);
  const std::vector<double> simulated = column_of("small-tensors", 4);
  REQUIRE(calls.size() == 4);
  for (std::size_t row = 0; row < calls.size(); ++row)
    CHECK_THAT(simulated[row], WithinRel(calls[row] * 300e-6 + 2 * 15 / 16.0 * 134.2e6 / 25e9, 0.01));
}

TEST_CASE("The right prediction follows the student's scenario", "[teaching]") {
  const auto answer = [](const std::vector<std::string>& changes) {
    return render_text(run_lesson("overlap", changes).report);
  };
  // Backward takes 120 ms. The all-reduce takes 67 ms at 200 Gbit/s, and 1.3 s at 10.
  CHECK_THAT(answer({}), contains("Answer      (c)"));
  CHECK_THAT(answer({"cluster.network.bandwidth=10Gbit/s"}), contains("Answer      (a)"));
  // The ring's bytes take 157.5 ms on 64 ranks, and its 126 hops 2 ms each.
  CHECK_THAT(command({"lesson", "ring", "--answers"}).output, contains("becomes 409 ms"));
}

TEST_CASE("A lesson is repeatable, spares a student's edits, and says what it cannot do", "[teaching]") {
  CHECK(command({"lesson", "gradients", "--json"}).output == command({"lesson", "1", "--json"}).output);
  const ScratchFolder folder;
  const std::string edited = folder.write("zero-ddp.json", "my work");
  CHECK_THAT(command({"lesson", "zero", "--export", folder.path("")}).errors, contains("is left as it is"));
  CHECK(read_text_file(edited) == "my work");
  CHECK_THAT(command({"lesson", "overlp"}).errors, contains(R"(did you mean "overlap"?)"));
  CHECK_THAT(command({"lesson", "ring", "--set", "cluster.nodes=3"}).errors, contains("sets that key itself"));
  CHECK_THAT(command({"lesson", "1", "--set", "training.precision=bf16"}).errors, contains(R"(to be "fp32")"));
}

}  // namespace steptime::testing
