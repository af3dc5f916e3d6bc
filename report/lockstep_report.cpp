#include "report/lockstep_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/unit_text.hpp"
#include "report/layout.hpp"

namespace steptime::report {
namespace {

constexpr int max_runs = 4;
constexpr int max_lines = 8;

std::string explain(const sim::Deadlock& deadlock) {
  return fmt::format("{} {}", describe_ranks(deadlock.culprits), deadlock.evidence);
}

Json call_json(const sim::Call& call) {
  return {{"op", operation_name(call.operation)}, {"bytes", call.size.count()}, {"subject", call.subject}};
}

}  // namespace

std::string describe_ranks(const std::vector<Rank>& ranks) {
  std::vector<std::string> runs;
  int next = 0;
  while (next < length(ranks) && length(runs) < max_runs) {
    const int first = next++;
    while (next < length(ranks) && ranks[next] == ranks[next - 1] + 1) ++next;
    runs.push_back(next - first == 1 ? std::to_string(ranks[first])
                                     : fmt::format("{}-{}", ranks[first], ranks[next - 1]));
  }
  return fmt::format("rank{} {}{}", ranks.size() == 1 ? "" : "s", fmt::join(runs, ", "),
                     next < length(ranks) ? fmt::format(" and {} more", grouped_count(length(ranks) - next)) : "");
}

std::string describe(const sim::BufferMismatch& mismatch) {
  return fmt::format(
      "buffers are silently mixed: in call {} of the {}, {} gave {} and the others {}. Their sizes match, so nothing "
      "fails, and the results are wrong",
      mismatch.number, mismatch.group, describe_ranks(mismatch.odd_ranks), sim::describe(mismatch.odd),
      sim::describe(mismatch.usual));
}

std::string deadlock_text(const sim::Deadlock& deadlock, Duration time, std::size_t indent) {
  std::string text = paragraph("Hang", fmt::format("nothing moves after {} of the step", to_text(time)), indent) +
                     paragraph(deadlock.is_certain ? "Culprit" : "Candidates", explain(deadlock), indent) + '\n';
  for (int index = 0; index < std::min(max_lines, length(deadlock.waiting)); ++index) {
    const auto& [group, number, call, ranks, missing] = deadlock.waiting[index];
    text += paragraph(index == 0 ? "Waiting" : "",
                      fmt::format("{} in call {} of the {}, {}, for {}", describe_ranks(ranks), number, group,
                                  sim::describe(call), describe_ranks(missing)),
                      indent);
  }
  const int more = length(deadlock.waiting) - max_lines;
  return more > 0 ? text + paragraph("", fmt::format("and others in {}; --json lists all", counted(more, "more call")),
                                     indent)
                  : text;
}

Json deadlock_json(const sim::Deadlock& deadlock, Duration time) {
  Json waiting = Json::array();
  for (const auto& [group, number, call, ranks, missing] : deadlock.waiting) {
    waiting.emplace_back(call_json(call))
        .update({{"group", group}, {"call", number}, {"ranks", ranks}, {"missing", missing}});
  }
  return {{"culprits", deadlock.culprits},
          {"certain", deadlock.is_certain},
          {"explanation", explain(deadlock)},
          {"after_s", seconds(time)},
          {"waiting", waiting}};
}

Json mismatches_json(const std::vector<sim::BufferMismatch>& mismatches) {
  Json list = Json::array();
  for (const auto& [group, number, usual, odd, ranks] : mismatches)
    list.push_back({{"group", group},
                    {"call", number},
                    {"ranks", ranks},
                    {"theirs", call_json(odd)},
                    {"others", call_json(usual)}});
  return list;
}

}  // namespace steptime::report
