// What steptime-validate was asked to do.
#pragma once

#include "apps/cli/validate/session.hpp"
#include "validate/runner/experiments.hpp"

namespace steptime::cli {

enum class Verb { collectives, compute, step, health };

struct Request {
  Verb verb = Verb::collectives;
  /// The paths of the scenario and of the output file. Either may be empty.
  std::string scenario, output;
  std::vector<std::string> assignments;
  bool json = false;
  TransportKind transport = TransportKind::nccl;
  std::optional<int> ranks;
  Duration deadline;
  validate::Effort effort;
  std::vector<validate::Executor> executors;
  validate::SweepPlan sweep;
};

/// Returns an exit status instead if there is nothing more to do, as after --help. Throws InputError.
std::variant<Request, ExitStatus> read_request(const std::vector<std::string>& words, const Console& console);

}  // namespace steptime::cli
