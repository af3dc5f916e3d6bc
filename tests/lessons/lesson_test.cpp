#include "apps/lessons/lessons.hpp"
#include "core/plain_text.hpp"
#include "core/text_file.hpp"
#include "tests/support.hpp"

namespace steptime::testing {

TEST_CASE("Every lesson runs, as do its suggestion and the scenarios that it exports", "[teaching]") {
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
