#include "validate/measurements/nccl_tests_log.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "core/spelling.hpp"

namespace steptime::validate {
namespace {

using Words = std::vector<std::string>;

/// Each half of a row (out-of-place, in-place) usually has the time, two bandwidths and the count of wrong values.
constexpr std::size_t usual_columns_in_half = 4;

std::optional<int> size_of_type(std::string_view type) {
  constexpr std::array<std::pair<std::string_view, int>, 12> sizes{{{"int8", 1},
                                                                    {"uint8", 1},
                                                                    {"f8e4m3", 1},
                                                                    {"f8e5m2", 1},
                                                                    {"half", 2},
                                                                    {"bfloat16", 2},
                                                                    {"int32", 4},
                                                                    {"uint32", 4},
                                                                    {"float", 4},
                                                                    {"int64", 8},
                                                                    {"uint64", 8},
                                                                    {"double", 8}}};
  for (const auto& [name, size] : sizes) {
    if (name == type) return size;
  }
  return std::nullopt;
}

/// Returns the transport that NCCL's messages reveal, or an empty string. The most telling signs are tried first, since
/// NCCL names its sockets whatever else it uses.
std::string transport_in(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 11> signs{
      {{"Provider is efa", "efa"},
       {"provider is efa", "efa"},
       {"Provider is cxi", "slingshot"},
       {"FI_CXI_", "slingshot"},
       {"Using network FasTrak", "tcpx"},
       {"Using network GPUDirectTCPX", "tcpx"},
       {"Using network Socket", "tcp"},
       {"via NET/Socket", "tcp"},
       {"/IB [", "infiniband"},
       {"/RoCE", "roce"},
       {"Using network IB", "infiniband"}}};
  for (const auto& [sign, transport] : signs) {
    if (has(text, sign)) return std::string(transport);
  }
  return {};
}

/// Removes mpirun's tags, which may fall inside a row, and NCCL's own messages, which may split a row in two.
std::string without_noise(std::string line) {
  for (std::size_t tag = 0; (tag = line.find("<stdout>:")) != std::string::npos;) {
    const std::size_t start = std::min(tag, line.rfind('[', tag));
    line.replace(start, tag + std::string_view("<stdout>:").size() - start, " ");
  }
  const std::size_t message = std::min(line.find("] NCCL INFO"), line.find("] NCCL WARN"));
  if (message == std::string::npos) return line;
  // The message begins "host:pid:thread [gpu]", and may follow the row's root column with no space.
  const std::size_t space = line.rfind(' ', std::max<std::size_t>(line.rfind('[', message), 2) - 2);
  const std::size_t word = space == std::string::npos ? 0 : space + 1;
  return line.substr(0, line.find_first_not_of("-0123456789", word));
}

/// Returns "all_reduce" for a path such as ./build/all_reduce_perf, and an empty string for any other word.
std::string operation_of_program(const std::string& word) {
  const std::string program = word.substr(word.rfind('/') + 1);
  const std::size_t end = program.find("_perf");
  return end == std::string::npos ? "" : program.substr(0, end);
}

Value needed(const Value& object, std::string_view key) {
  const std::optional<Value> value = object.member(key);
  if (!value) object.fail(fmt::format(R"(expected "{}", as nccl-tests writes it with -J)", key));
  return *value;
}

/// nccl-tests writes some flags as numbers, and some as text.
bool is_set(const std::optional<Value>& flag) {
  return flag && !flag->is_null() && flag->json() != 0 && flag->spelling() != "false";
}

void read_json_row(const Value& result, LoggedTest& test) {
  const Count size = needed(result, "size").integer(0, Count{1} << 53);
  const std::optional<int> element = size_of_type(needed(result, "type").text());
  if (size == 0 || !element) return;
  const Value half = needed(result, "out_of_place");
  const std::optional<Value> in_place = result.member("in_place");
  const std::optional<Value> wrong_in_place = in_place ? in_place->member("nwrong") : std::nullopt;
  if (half.member("cpu_time")) test.reports_host_time = true;
  test.add(
      {.size = Bytes(size),
       .blocks = real(size) / (needed(result, "count").number(1, 1e18) * *element),
       .reduces = needed(result, "redop").text() != "none",
       .has_root = trimmed(needed(result, "root").spelling()) != "-1",
       .seconds = needed(half, half.member("cpu_time") ? "cpu_time" : "time").number(0, 1e12) / 1e6,
       .algorithm_bandwidth = needed(half, "alg_bw").number(0, 1e12),
       .bus_bandwidth = needed(half, "bus_bw").number(0, 1e12),
       .has_wrong_values = is_set(half.member("nwrong")) || is_set(wrong_in_place),
       .checks_only_out_of_place = wrong_in_place && wrong_in_place->is_null() && !needed(half, "nwrong").is_null()});
}

class LogParser {
 public:
  void read(const std::string& raw_line) {
    ++line_number_;
    const std::string line = without_noise(raw_line);
    const Words words = words_of(line);
    if (words.empty()) return;
    if (has(line, "nThread") && has(line, "minBytes")) return begin_test(words);
    note_program(line, words);
    if (has(line, "Rank") && has(line, "Pid")) return read_rank(words);
    if (has(line, "algbw") && has(line, "busbw")) {
      if (tests_.empty() || test().has_footer) begin_test({});
      test().reports_host_time = has(line, "cputime");
      has_root_column_ = has(line, "root");
      // Each half begins with a time and then algbw, and -I 1 adds columns to the end of each.
      const auto first = std::ranges::find(words, "algbw");
      const auto second = first == words.end() ? first : std::find(first + 1, words.end(), "algbw");
      columns_in_half_ = second == words.end() ? usual_columns_in_half : second - first;
    } else if (has(line, "Blocking Enabled")) {
      test().waits_for_each_call = true;
    } else if (has(line, "Out of bounds values")) {
      test().has_footer = true;
      test().failed_its_check = has(line, "FAILED");
    } else if (has(line, "CANCELLED") || has(line, " failure ") || has(line, "Segmentation fault")) {
      if (!test().has_footer && test().death.empty()) test().death = trimmed(line);
    } else {
      read_row(words);
    }
  }

  std::vector<LoggedTest> tests() && { return std::move(tests_); }

 private:
  LoggedTest& test() { return tests_.empty() ? tests_.emplace_back() : tests_.back(); }

  static std::string after(const Words& words, std::string_view key) {
    const auto found = std::ranges::find(words, key);
    return words.end() - found > 1 ? found[1] : "";
  }

  void begin_test(const Words& words) {
    tests_.push_back({.first_line = line_number_,
                      .announced = std::exchange(announced_, {}),
                      .mentioned = std::exchange(mentioned_, {}),
                      .threads = number_in<int>(after(words, "nThread")),
                      .gpus_per_thread = number_in<int>(after(words, "nGpus"))});
    uses_of_gpus_.clear();
    unfinished_row_.clear();
  }

  void note_program(std::string_view line, const Words& words) {
    for (const std::string& word : words) {
      const std::string operation = operation_of_program(word);
      std::string& noted = has(line, "test starting") ? announced_ : mentioned_;
      if (!operation.empty() && !has(line, "concluded")) noted = operation;
    }
  }

  /// Reads a line such as "#  Rank  0 Group  0 Pid  20227 on node01 device  0 [0x27] NVIDIA A100-SXM4-80GB".
  void read_rank(const Words& words) {
    const std::optional<int> rank = number_in<int>(after(words, "Rank"));
    const auto device = std::ranges::find(words, "device");
    if (!rank || words.end() - device < 4) return;
    // No two ranks share a GPU, so a GPU that is listed again is in another host of the same name, such as a container.
    // Older logs give only the bus of the PCI address, which the GPUs of one host may share.
    std::string host = after(words, "on");
    if (const int uses = ++uses_of_gpus_[{host, device[1], device[2]}]; uses > 1 && has(device[2], ":")) {
      host += fmt::format(" ({})", uses);
      test().repeats_a_host_name = true;
    }
    if (!test().hosts.emplace(*rank, host).second) test().repeats_a_rank = true;
    if (number_in<int>(after(words, "Group")).value_or(0) > 0) test().has_groups = true;
    test().device = fmt::format("{}", fmt::join(device + 3, words.end(), " "));
  }

  /// A row begins with two whole numbers and a type, whatever prefix comes before them.
  void read_row(Words words) {
    const auto type =
        std::ranges::find_if(words, [](const std::string& word) { return size_of_type(word).has_value(); });
    if (type != words.end() && type - words.begin() >= 2) {
      if (!unfinished_row_.empty()) ++test().garbled_rows;
      unfinished_row_.assign(type - 2, words.end());
      unfinished_row_.front().erase(0, unfinished_row_.front().rfind(':') + 1);
    } else {
      if (words.front().ends_with(':')) words.erase(words.begin());
      if (unfinished_row_.empty() || words.empty() || !number_in<double>(words.front())) return;
      unfinished_row_.insert(unfinished_row_.end(), words.begin(), words.end());
    }
    if (finish_row(unfinished_row_)) unfinished_row_.clear();
  }

  /// Returns false if the rest of the row is still to come.
  bool finish_row(const Words& words) {
    const std::optional<Count> size = number_in<Count>(words[0]);
    const std::optional<Count> count = number_in<Count>(words[1]);
    if (!size || !count) return true;
    LogRow row{Bytes(*size), real(*size) / (real(*count) * size_of_type(words[2]).value())};
    std::span<const std::string> cells = std::span(words).subspan(3);
    if (!cells.empty() && !number_in<double>(cells.front())) {
      row.reduces = cells.front() != "none";
      cells = cells.subspan(1);
    }
    if (!cells.empty() && has_root_column_.value_or(cells.size() % 4 == 1)) {
      row.has_root = cells.front() != "-1";
      cells = cells.subspan(1);
    }
    if (cells.size() < 4) return false;
    if (*size <= 0) return true;

    const auto cell = [&](std::size_t index) {
      return index < cells.size() ? number_in<double>(cells[index]) : std::nullopt;
    };
    row.seconds = cell(0).value_or(0) / 1e6;
    row.algorithm_bandwidth = cell(1).value_or(-1);
    row.bus_bandwidth = cell(2).value_or(0);
    // In the fourth column, old logs give the largest rounding error, and new logs a count of wrong values.
    const std::size_t in_place_wrong = columns_in_half_ + 3;
    row.has_wrong_values = cell(3).value_or(0) >= 1 || cell(in_place_wrong).value_or(0) >= 1;
    row.checks_only_out_of_place = cell(3) && cells.size() > in_place_wrong && cells[in_place_wrong] == "N/A";
    test().add(row);
    return true;
  }

  std::vector<LoggedTest> tests_;
  int line_number_ = 0;
  /// The operation names seen since the last test began. They belong to the next test.
  std::string announced_, mentioned_;
  std::optional<bool> has_root_column_;
  std::size_t columns_in_half_ = usual_columns_in_half;
  Words unfinished_row_;
  /// How often each GPU is listed in this test, keyed by host, device number and PCI address.
  std::map<Words, int> uses_of_gpus_;
};

}  // namespace

void LoggedTest::add(const LogRow& row) {
  // The tolerance allows for rounding: the bandwidth has two decimals, and a very long time only two digits.
  const double expected = real(row.size.count()) / row.seconds / 1e9;
  if (row.seconds > 0 && std::abs(row.algorithm_bandwidth - expected) <= 0.006 + 0.06 * expected) {
    rows.push_back(row);
  } else {
    ++garbled_rows;
  }
}

NcclTestsLog parse_nccl_tests_json(const Value& document) {
  const Value config = needed(document, "config");
  LoggedTest test{.threads = needed(config, "nthreads").integer(1, max_ranks),
                  .gpus_per_thread = needed(config, "ngpus").integer(1, max_ranks),
                  .waits_for_each_call = is_set(config.member("blocking_collectives"))};
  if (const std::optional<Value> words = document.member("args"); words && !words->elements().empty())
    test.announced = operation_of_program(words->elements().front().text());
  for (const Value& device : needed(config, "devices").elements()) {
    const auto rank = static_cast<int>(needed(device, "rank").integer(0, max_ranks));
    if (!test.hosts.emplace(rank, needed(device, "hostname").text()).second) test.repeats_a_rank = true;
    if (is_set(device.member("group"))) test.has_groups = true;
    test.device = trimmed(needed(device, "device_info").text());
  }
  for (const Value& result : needed(document, "results").elements()) read_json_row(result, test);
  if (const std::optional<Value> bounds = document.member("out_of_bounds")) {
    test.has_footer = true;
    test.failed_its_check = is_set(bounds->member("count"));
  }
  return {{test}, transport_in(compact_text(document.json()))};
}

NcclTestsLog parse_nccl_tests(std::string_view text) {
  LogParser parser;
  for (const std::string& line : lines_of(text)) parser.read(line);
  return {std::move(parser).tests(), transport_in(text)};
}

}  // namespace steptime::validate
