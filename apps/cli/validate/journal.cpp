#include "apps/cli/validate/journal.hpp"

#include <sstream>

#include <fmt/format.h>

namespace steptime::cli {
namespace {

std::string row(std::string_view subject, std::string_view extent, std::string_view time, std::string_view spread,
                std::string_view remark) {
  return fmt::format("{:<32}{:>22}{:>10}{:>8}{}{}\n", subject, extent, time, spread, remark.empty() ? "" : "  ",
                     remark);
}

}  // namespace

Journal::Journal(const Console& console, std::string file, bool prints_lines)
    : console_(console), path_(std::move(file)), prints_lines_(prints_lines) {
  if (path_.empty()) return;
  std::error_code error;
  made_file_ = !std::filesystem::exists(path_, error);
  // The bytes are taken as they are, since plain lines cannot be added to gzip or UTF-16.
  std::ostringstream bytes;
  if (std::filesystem::is_regular_file(path_, error)) {
    const Bytes size(static_cast<Count>(std::filesystem::file_size(path_)));
    at_place(path_, [&] { check_size(size, max_measurement_file_size); });
    bytes << std::ifstream(path_, std::ios::binary).rdbuf();
  }
  const std::string earlier = std::move(bytes).str();
  if (!trimmed(earlier).empty() && earlier.find(R"("scenario")") == std::string::npos)
    throw InputError(path_ + ": holds something other than measurement lines in plain UTF-8; write to another file");
  file_.open(path_, std::ios::app | std::ios::binary);
  if (!file_) throw InputError(fmt::format("{}: cannot write: {}", path_, last_system_error()));
  if (!earlier.empty() && earlier.back() != '\n') file_ << '\n';
}

Journal::~Journal() {
  std::error_code error;
  if (made_file_ && std::filesystem::is_empty(path_, error)) std::filesystem::remove(path_, error);
}

void Journal::observe(const validate::Observation& observation) {
  ++observations_;
  if (prints_lines_) return;
  if (observations_ == 1) console_.output << row("", "", "time", "spread", "");
  console_.output << row(observation.subject, observation.extent, to_text(observation.timing.time),
                         fmt::format("{:.1f}%", 100 * observation.timing.spread), observation.remark)
                  << std::flush;
}

void Journal::record(const Json& line) {
  const std::string text = compact_text(line) + '\n';
  if (prints_lines_) console_.output << text << std::flush;
  if (!path_.empty() && !(file_ << text << std::flush))
    throw validate::RunError(path_ + ": cannot write: " + last_system_error());
  ++lines_;
}

void Journal::conclude() const {
  const std::string fate = !path_.empty()  ? fmt::format("; {} appended to {}", counted(lines_, "line"), path_)
                           : prints_lines_ ? ""
                                           : "; nothing was saved, so add -o FILE.jsonl";
  console_.say(fmt::format("{}, all with the right data{}", counted(observations_, "result"), fate));
}

}  // namespace steptime::cli
