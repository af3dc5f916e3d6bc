#include "core/plain_text.hpp"
#include "core/text_file.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// The text of each block that is fenced as `language`.
std::vector<std::string> blocks_of(const std::string& page, const std::string& language) {
  const std::string fence = "```" + language + "\n";
  std::vector<std::string> blocks;
  for (std::size_t at = 0; (at = page.find(fence, at)) != std::string::npos;) {
    at += fence.size();
    blocks.push_back(page.substr(at, page.find("```", at) - at));
  }
  return blocks;
}

/// A folder from which the examples' paths work, and in which they may write.
class Playground : public ScratchFolder {
 public:
  Playground() {
    for (const char* name : {"scenarios", "docs"})
      std::filesystem::create_directory_symlink(std::filesystem::absolute(name), path(name));
  }

  std::string run(const std::string& line) const {
    const Outcome outcome = shell(*this, line + '\n');
    CAPTURE(line, outcome.errors);
    CHECK(outcome.status == (line.ends_with("# exits with 3") ? 3 : 0));
    return outcome.output;
  }
};

bool runs_here(const std::string& line) {
  // The first build or install, as CI and tests/install/run do; the others need a cluster, or MPI where there is none.
  Names others{"./dev ", "cmake ", "pip ", "conda ", "sbatch ", "srun "};
  if (line.starts_with("mpirun ") && shell(ScratchFolder(), "steptime-validate --version | grep mpi").status != 0)
    others.emplace_back("mpirun ");
  return !line.empty() && std::ranges::none_of(others, [&](std::string_view start) { return line.starts_with(start); });
}

std::vector<std::filesystem::path> manual_pages() {
  std::vector<std::filesystem::path> pages{"README.md"};
  for (const auto& file : std::filesystem::directory_iterator("docs")) {
    if (file.path().extension() == ".md") pages.push_back(file.path());
  }
  return pages;
}

}  // namespace

TEST_CASE("The examples in --help run", "[help]") {
  const Playground folder;
  for (const char* name : {"run", "model", "collective", "topology", "calibrate", "check", "lesson", "list", "sweep",
                           "plan", "compare", "schema", "import"}) {
    const std::string help = command({name, "--help"}).output;
    std::vector<std::string> examples = lines_of(help.substr(help.find("Examples:")));
    std::erase_if(examples, [](const std::string& line) { return !trimmed(line).starts_with("steptime "); });
    CHECK(examples.size() >= 2);
    for (const std::string& line : examples) folder.run(line);
  }
}

TEST_CASE("The manual's commands run, and print what it shows", "[docs][slow]") {
  const std::string verbs = shell(ScratchFolder(), "'" STEPTIME_ROOT "/dev' help").output;
  for (const std::filesystem::path& path : manual_pages()) {
    CAPTURE(path.string());
    // That page's commands need PyTorch, so tests/torch/test_manual.py runs them.
    if (path.filename() == "capture.md") continue;
    const std::string page = read_text_file(path);
    const Playground folder;
    // A page's first scenario is the job.json that its commands speak of.
    const std::vector<std::string> scenarios = blocks_of(page, "json");
    folder.write("job.json", scenarios.empty() ? read_text_file("scenarios/gpt2-ddp.json") : scenarios.front());
    std::string printed;
    for (const std::string& block : blocks_of(page, "sh")) {
      for (std::string line : lines_of(block)) {
        if (line.starts_with("./dev run ")) line.replace(0, line.find(' '), "steptime");
        if (line.starts_with("./dev ")) CHECK_THAT(verbs, contains("\n  " + words_of(line)[1] + ' '));
        if (runs_here(line)) printed += folder.run(line);
      }
    }
    for (const std::string& shown : blocks_of(page, "console")) CHECK_THAT(printed, contains(shown));
  }
}

TEST_CASE("The manual's links lead somewhere, and its C++ is what the install test builds", "[docs]") {
  for (const std::filesystem::path& path : manual_pages()) {
    const std::string page = read_text_file(path);
    for (std::size_t at = 0; (at = page.find("](", at)) != std::string::npos;) {
      at += 2;
      const std::string target = page.substr(at, page.find_first_of("#)", at) - at);
      CAPTURE(path.string(), target);
      CHECK((target.starts_with("https:") ||
             std::filesystem::exists(std::filesystem::absolute(path).parent_path() / target)));
    }
    for (const std::string& code : blocks_of(page, "cpp"))
      CHECK_THAT(read_text_file("tests/install/consumer/main.cpp"), contains(code));
    for (const std::string& code : blocks_of(page, "cmake"))
      CHECK_THAT(read_text_file("tests/install/consumer/CMakeLists.txt"), contains(code));
  }
}

}  // namespace steptime::testing
