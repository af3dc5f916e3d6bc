// Parses the output of nccl-tests into tests and rows, skipping whatever launchers and NCCL print around it.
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
  /// The row's size divided by the size of `count` elements. It equals the number of ranks if the operation has one
  /// block per rank.
  double blocks = 1;
  bool reduces = false;
  bool has_root = false;
  double seconds = 0;
  /// The algbw and busbw columns, in GB/s as printed.
  double algorithm_bandwidth = 0;
  double bus_bandwidth = 0;
  bool has_wrong_values = false;
  /// True if only the in-place check says N/A, as it does for operations that cannot run in place.
  bool checks_only_out_of_place = false;
};

struct LoggedTest {
  int first_line = 1;
  /// The operation's name, such as "all_reduce": `announced` by the test's banner, `mentioned` by an earlier command
  /// line.
  std::string announced, mentioned;
  std::optional<int> threads, gpus_per_thread;
  /// The host name of each rank.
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
  /// The log line that shows that the test died before its footer, if it did.
  std::string death;

  /// A row whose time and bandwidth disagree counts as garbled.
  void add(const LogRow& row);
};

struct NcclTestsLog {
  std::vector<LoggedTest> tests;
  /// The name of a transport preset, if any message reveals the transport.
  std::string transport;
};

NcclTestsLog parse_nccl_tests(std::string_view text);
/// Parses the JSON file that nccl-tests writes with -J. Throws InputError.
NcclTestsLog parse_nccl_tests_json(const Value& document);

}  // namespace steptime::validate
