#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "sim/collectives/collective.hpp"
#include "validate/measurements/importers.hpp"
#include "validate/measurements/nccl_tests_log.hpp"

namespace steptime::validate {
namespace {

std::optional<Operation> operation_named(std::string_view program) {
  for (const std::string_view name : operations.words) {
    if (same_name(name, program)) return operations.parse(name);
  }
  return std::nullopt;
}

const LogRow& quickest_row(const LoggedTest& test) {
  return *std::ranges::max_element(test.rows, {}, &LogRow::algorithm_bandwidth);
}

/// Returns whether a row's busbw is its algbw times `factor`, as far as their two decimals can tell.
bool shows_factor(const LogRow& row, double factor) {
  return std::abs(row.bus_bandwidth - row.algorithm_bandwidth * factor) <= 0.016 + 0.002 * row.bus_bandwidth;
}

/// Older logs do not name their operation, so this infers candidates from the columns. The likeliest comes first.
std::vector<Operation> possible_operations(const LoggedTest& test) {
  using enum Operation;
  const LogRow& row = quickest_row(test);
  const bool has_blocks = row.blocks > 1.5;
  if (row.has_root) return has_blocks || row.reduces ? std::vector<Operation>() : std::vector{broadcast};
  if (has_blocks && row.reduces) return {reduce_scatter};
  if (row.checks_only_out_of_place) return {has_blocks ? all_to_all : ring_shift};
  if (has_blocks) return {all_gather, all_to_all};
  if (!row.reduces || (test.hosts.size() > 2 && !shows_factor(row, sim::bus_factor(all_reduce, length(test.hosts))) &&
                       shows_factor(row, 1)))
    return {ring_shift};
  return {all_reduce, ring_shift};
}

std::optional<Operation> operation_of(const LoggedTest& test) {
  if (!test.announced.empty()) return operation_named(test.announced);
  const std::vector<Operation> possible = possible_operations(test);
  if (possible.empty()) return std::nullopt;
  const Operation mentioned = operation_named(test.mentioned).value_or(possible.front());
  return std::ranges::count(possible, mentioned) > 0 ? mentioned : possible.front();
}

std::map<std::string, int> ranks_by_host(const LoggedTest& test) {
  std::map<std::string, int> counts;
  for (const auto& [rank, host] : test.hosts) ++counts[host];
  return counts;
}

/// Returns why the test cannot be used, or an empty string if it can.
std::string flaw_of(const LoggedTest& test) {
  if (!test.announced.empty() && !operation_named(test.announced)) return test.announced + " is not simulated";
  if (test.hosts.size() == 1) {
    return "it ran on one rank, so nothing was sent. If several such copies started at once, nccl-tests was built "
           "without MPI=1";
  }
  if (test.repeats_a_rank) return "the output of several runs is interleaved";
  if (test.failed_its_check || std::ranges::any_of(test.rows, &LogRow::has_wrong_values))
    return "nccl-tests found wrong values (FAILED), so the cluster corrupts data";
  if (!test.death.empty()) return fmt::format(R"(it was cut off before its end, by "{}")", test.death);
  if (test.rows.empty())
    return test.garbled_rows > 0 ? "none of its rows has a time and a bandwidth that agree, written as in 12.5"
                                 : "it has no rows of results";
  if (test.reports_host_time) return "its times are the host's (-C 1), not the GPU's";
  if (test.waits_for_each_call) return "its times include a wait for each call (-z)";
  if (test.has_groups) return "its ranks were split into groups (NCCL_TESTS_SPLIT)";
  const std::optional<Operation> operation = operation_of(test);
  if (!operation) return "reduce, gather and scatter are not simulated";
  if (test.hosts.empty()) return {};
  if (test.hosts.rbegin()->first + 1 != length(test.hosts) ||
      !shows_factor(quickest_row(test), sim::bus_factor(*operation, length(test.hosts))))
    return "its list of ranks is incomplete";
  const std::map<std::string, int> counts = ranks_by_host(test);
  if (std::ranges::any_of(counts, [&](const auto& host) { return host.second != counts.begin()->second; }))
    return "its hosts have different numbers of ranks";
  return {};
}

Json line_of(const LoggedTest& test, const std::string& transport) {
  Json line{{"scenario", {{"collectives", {{"library", "nccl"}}}}},
            {"collective", operation_name(operation_of(test).value())}};
  for (const LogRow& row : test.rows) line["points"].push_back({row.size.count(), row.seconds});
  const std::map<std::string, int> counts = ranks_by_host(test);
  for (const auto& [host, ranks] : counts) {
    line["scenario"]["cluster"] = {{"nodes", counts.size()}, {"gpus_per_node", ranks}};
    line["hosts"].push_back(host);
    line["device"] = test.device;
  }
  if (!transport.empty()) line["network_transport"] = transport;
  // Several threads of one process may hold one another up as one thread's launches would, so only a run with one
  // thread states this.
  if (test.threads == 1 && test.gpus_per_thread) line["gpus_per_thread"] = *test.gpus_per_thread;
  return line;
}

}  // namespace

Imported import_nccl_tests(const NamedText& file, const NcclTestsLog& log) {
  Imported imported;
  std::map<std::string, std::vector<int>> lines_by_flaw;
  for (const LoggedTest& test : log.tests) {
    if (const std::string flaw = flaw_of(test); !flaw.empty()) {
      lines_by_flaw[flaw].push_back(test.first_line);
      continue;
    }
    const std::string place = fmt::format("{}:{}", file.name, test.first_line);
    imported.lines.emplace_back(line_of(test, log.transport), Origin{place});
    if (test.garbled_rows > 0)
      imported.notes.push_back(
          fmt::format("{}: {} left out, whose time and bandwidth disagree", place, counted(test.garbled_rows, "row")));
    if (test.repeats_a_host_name)
      imported.notes.push_back(place +
                               ": a GPU is listed again, so it is taken to be in another host of the same name");
    if (!test.has_footer) imported.notes.push_back(place + ": this test has no footer, and may have been cut short");
  }
  if (imported.lines.empty() && lines_by_flaw.size() > 1) lines_by_flaw.erase("it has no rows of results");

  std::vector<std::string> causes;
  for (const auto& [flaw, lines] : lines_by_flaw) {
    causes.push_back(flaw);
    imported.notes.push_back(
        fmt::format("{}:{}: {} left out: {}", file.name, lines.front(), counted(length(lines), "test"), flaw));
  }
  if (imported.lines.empty()) {
    throw InputError(
        fmt::format("{}: this nccl-tests log cannot be used: {}", file.name,
                    causes.empty() ? "it has no rows of results" : fmt::format("{}", fmt::join(causes, "; "))));
  }
  return imported;
}

}  // namespace steptime::validate
