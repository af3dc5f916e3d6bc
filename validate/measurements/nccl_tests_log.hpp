// What nccl-tests reports, as tests and rows. A log is found among whatever launchers and NCCL print around it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/value.hpp"

namespace steptime::validate {

/// The out-of-place half of a row.
struct LogRow {
  Bytes size;
  /// The size over that of `count` elements: the count of ranks, where the operation has blocks.
  double blocks = 1;
  bool reduces = false;
  bool has_root = false;
  double seconds = 0;
  /// In GB/s, as printed.
  double algorithm_bandwidth = 0;
  double bus_bandwidth = 0;
  bool has_wrong_values = false;
  /// The in-place half alone says N/A, as it does for the operations that cannot be done in place.
  bool checks_only_out_of_place = false;
};

struct LoggedTest {
  int first_line = 1;
  /// Such as "all_reduce": from its banner, and from any command line before it.
  std::string announced, mentioned;
  std::optional<int> threads, gpus_per_thread;
  /// By rank.
  std::map<int, std::string> hosts;
  std::string device;
  std::vector<LogRow> rows;
  int garbled_rows = 0;

  bool repeats_a_rank = false;
  bool repeats_a_host_name = false;
  bool has_groups = false;
  bool reports_host_time = false;
  bool waits_for_each_call = false;
  bool has_footer = false;
  bool failed_its_check = false;
  /// The line that shows that it died before its footer.
  std::string death;

  /// A row whose time and bandwidth disagree counts as garbled.
  void add(const LogRow& row);
};

struct NcclTestsLog {
  std::vector<LoggedTest> tests;
  /// A transport preset, if any message gives it away.
  std::string transport;
};

NcclTestsLog parse_nccl_tests(std::string_view text);
/// The file that -J writes. Throws InputError.
NcclTestsLog parse_nccl_tests_json(const Value& document);

}  // namespace steptime::validate
