#include "apps/lessons/lessons.hpp"
#include "core/plain_text.hpp"
#include "core/text_file.hpp"
#include "report/layout.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// The numbers that begin the cells of one column of a lesson's first table, without its heading.
std::vector<double> column_of(const std::string& lesson, int column) {
  const Json parts = json(command({"lesson", lesson, "--json"}).output).at("parts");
  const Json& rows = std::ranges::find_if(parts, [](const Json& part) { return part.contains("table"); })->at("table");
  std::vector<double> numbers;
  for (std::size_t row = 1; row < rows.size(); ++row) {
    const std::string cell = rows[row][column];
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

TEST_CASE("Every lesson runs, as do its suggestion and the scenarios that it exports", "[teaching][slow]") {
  for (const Row& lesson : list_lessons()) {
    const ScratchFolder folder;
    const Outcome outcome = command({"lesson", lesson[0], "--export", folder.path("")});
    CAPTURE(lesson[1], outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK_THAT(outcome.errors, !contains("warning"));
    for (const std::string& line : lines_of(outcome.output)) CHECK(line.size() <= screen_width);
    for (const auto& file : std::filesystem::directory_iterator(folder.path("")))
      CHECK(command({"run", file.path()}).status == (file.path().stem() == "silent-failures-skipped" ? 3 : 0));

    const Outcome tried = command({"lesson", lesson[1], "--set", words_of(outcome.output).back()});
    CHECK(tried.status == 0);
    CHECK(tried.errors.empty());
    CHECK(tried.output != outcome.output);
  }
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
