#include <iostream>

#include <fmt/format.h>

#include "apps/cli/common/signals.hpp"
#include "apps/cli/validate/journal.hpp"
#include "apps/cli/validate/request.hpp"
#include "core/file_writing.hpp"
#include "sim/scenario/scenario.hpp"
#include "validate/runner/team.hpp"
#include "validate/runner/threads.hpp"

namespace steptime::cli {
namespace {

constexpr int default_threads = 4;

Value parse_scenario(const std::string& text, const std::string& file) {
  const std::string name = file.empty() ? "command line" : file == "-" ? "standard input" : file;
  return Value::from_text(text, {name, std::filesystem::path(file).parent_path()});
}

int count_threads(const Request& request, const std::string& scenario_text) {
  if (request.ranks || request.verb == Verb::compute) return request.ranks.value_or(1);
  Settings settings = sim::scenario_settings(parse_scenario(scenario_text, request.scenario), request.assignments);
  if (!settings.stated("cluster")) return default_threads;
  if (!sim::names_gpu(settings)) settings = settings.over(Value(Json{{"cluster", {{"gpu", "cpu"}}}}, {"this host"}));
  sim::Reading reading;
  const int ranks = sim::read_platform(settings, reading).cluster.ranks();
  if (ranks > validate::max_threads)
    throw InputError(fmt::format("the scenario has {}, and the limit for threads is {}; use --ranks",
                                 counted(ranks, "rank"), validate::max_threads));
  return ranks;
}

/// Only rank 0 has read the scenario, since the other hosts may not have the file.
void measure(const Request& request, const std::string& scenario_text, validate::Transport& transport,
             validate::Observer& observer) {
  const validate::Site site(transport,
                            parse_scenario(validate::gather_texts(transport, scenario_text).front(), request.scenario),
                            request.assignments);
  const validate::Experiment experiment{transport, site, observer, request.effort};
  if (request.verb == Verb::compute) return validate::measure_compute(experiment);
  for (const std::string& note : site.notes()) observer.note(note);
  const std::vector<Bytes>& sizes = request.sweep.sizes;
  if (request.verb == Verb::health)
    return validate::measure_health(experiment, request.executors.front(),
                                    sizes.empty() ? std::nullopt : std::optional(sizes.front()));
  for (const validate::Executor executor : request.executors) {
    validate::SweepPlan sweep = request.sweep;
    sweep.executor = executor;
    if (request.verb == Verb::step) {
      validate::measure_step(experiment, executor);
    } else {
      validate::measure_collectives(experiment, sweep);
    }
  }
}

ExitStatus run(const std::vector<std::string>& words, const Launch& launch, const Console& console) {
  const std::variant<Request, ExitStatus> parsed = read_request(words, console);
  if (const auto* status = std::get_if<ExitStatus>(&parsed)) return *status;
  const auto& request = std::get<Request>(parsed);
  if (!launch.is_alone() && request.transport == TransportKind::threads)
    throw InputError("--transport threads runs in one process; start it without a launcher, or use mpi");
  if (request.ranks.value_or(launch.place.ranks) != launch.place.ranks &&
      (!launch.is_alone() || request.transport == TransportKind::mpi))
    throw InputError("--ranks: the launcher sets the count of ranks, as in mpirun -np 4");
  if (request.transport == TransportKind::nccl) {
    const int gpus = require_gpus();
    const int ranks = request.ranks.value_or(request.verb == Verb::compute ? 1 : gpus);
    if (launch.is_alone() && ranks > 1) return static_cast<ExitStatus>(spawn_ranks(words, ranks, gpus));
  }

  const bool leads = launch.place.rank == 0;
  const std::string scenario_text = leads && !request.scenario.empty() ? console.read(request.scenario).text : "{}";
  refuse_to_overwrite(request.output, {request.scenario});
  Journal journal(console, leads ? request.output : "", request.json);
  const int threads = request.transport == TransportKind::threads ? count_threads(request, scenario_text) : 1;
  run_session(
      {request.transport, launch, threads, request.deadline, std::filesystem::path(request.output).parent_path()},
      console, [&](validate::Transport& transport) {
        validate::Observer silent;
        measure(request, scenario_text, transport, transport.rank() == 0 ? journal : silent);
      });
  if (leads) journal.conclude();
  return ExitStatus::answered;
}

}  // namespace
}  // namespace steptime::cli

int main(int count, char** words) {
  using namespace steptime;
  using namespace steptime::cli;
  handle_signals();
  const Launch launch = find_launch();
  const Rank rank = launch.place.rank;
  const Console console{std::nullopt, std::cout, std::cerr,
                        launch.is_alone() ? "steptime-validate" : fmt::format("steptime-validate: rank {}", rank)};
  // A launcher ends all ranks when one exits, so each waits until those with something to say have said it.
  const int status = exit_status_of(console, [&] {
    try {
      return run({words + 1, words + count}, launch, console);
    } catch (const InputError&) {
      // Bad input is mostly the same on every rank, and then rank 0's message is enough.
      if (rank > 0) std::this_thread::sleep_for(std::chrono::seconds(2));
      throw;
    }
  });
  if ((status == static_cast<int>(ExitStatus::failed) || status == static_cast<int>(ExitStatus::hung)) &&
      !launch.is_alone())
    std::this_thread::sleep_for(std::chrono::seconds(3));
  return status;
}
