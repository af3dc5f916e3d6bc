#include <sstream>

#include "core/text_file.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Splits at spaces outside single quotes, and stops at a comment.
std::vector<std::string> shell_words(const std::string& line) {
  std::vector<std::string> words(1);
  bool quoted = false;
  for (const char letter : line.substr(0, line.find(" #"))) {
    if (letter == '\'') {
      quoted = !quoted;
    } else if (letter != ' ' || quoted) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

/// Runs each line that begins with "steptime ", and returns how many there were.
int run_examples(const std::string& text) {
  const ScratchFolder folder;
  std::istringstream lines(text);
  int count = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.find("[OPTIONS]") != std::string::npos) continue;
    std::vector<std::string> words = shell_words(line);
    if (words.size() < 2 || words.front() != "steptime" || !command({words[1], "--help"}).errors.empty()) continue;
    words.erase(words.begin());
    for (std::size_t index = 1; index < words.size(); ++index) {
      if (words[index - 1] == "--trace" || words[index - 1] == "--html" || words[index - 1] == "-o" ||
          words[index - 1] == "--calibration")
        words[index] = folder.path(words[index]);
    }
    const Outcome outcome = command(words);
    CAPTURE(line, outcome.errors);
    CHECK(outcome.status == 0);
    ++count;
  }
  return count;
}

}  // namespace

TEST_CASE("The examples in --help run", "[docs]") {
  for (const char* name : {"run", "model", "collective", "topology", "calibrate", "check", "lesson", "list", "sweep",
                           "plan", "compare", "schema", "import"})
    CHECK(run_examples(command({name, "--help"}).output) >= 2);
}

TEST_CASE("The commands in the manual run", "[docs]") {
  int count = run_examples(read_text_file("README.md"));
  for (const auto& page : std::filesystem::directory_iterator("docs")) {
    if (page.path().extension() == ".md") count += run_examples(read_text_file(page));
  }
  CHECK(count >= 10);
}

TEST_CASE("The README shows today's report", "[docs]") {
  CHECK_THAT(read_text_file("README.md"), contains(command({"run", "scenarios/llama-3-8b-fsdp.json"}).output));
}

}  // namespace steptime::testing
