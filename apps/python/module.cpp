// The library, for the Python package. Everything crosses as text, and no call holds the GIL while it works.
#include <fmt/format.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <nlohmann/json.hpp>

#include "apps/cli/base/progress_bar.hpp"
#include "apps/cli/command_line.hpp"
#include "core/file_writing.hpp"
#include "frameworks/load.hpp"
#include "models/model_reader.hpp"
#include "planning/search/grid.hpp"
#include "report/answer.hpp"
#include "report/file_kind.hpp"
#include "report/measurements/measurement_report.hpp"
#include "report/planning_report.hpp"
#include "report/plans/sweep.hpp"
#include "report/render.hpp"
#include "sim/scenario/scenario.hpp"
#include "topologies/catalogs.hpp"

namespace steptime {
namespace {

namespace nb = nanobind;

using Words = std::vector<std::string>;
/// An input, given as either a path with no text, or a name and the text itself.
using Source = std::pair<std::string, std::optional<std::string>>;

Settings settings_of(const Source& source, const Words& assignments) {
  const auto& [name, text] = source;
  return sim::scenario_settings(text ? Value::from_text(*text, {name}) : Value::from_file(name), assignments);
}

/// Follows one command: it lets Ctrl-C stop the work, and may show a bar on standard error.
class Watcher {
 public:
  explicit Watcher(bool shows_bar) {
    if (shows_bar) bar_.emplace();
  }

  void show(const std::string& stage, double share) {
    if (bar_) bar_->show(stage, share);
  }
  void close() { bar_.reset(); }

  report::Caller caller(int threads) {
    return {{threads, Progress([this](std::string_view stage, double share) {
               show(std::string(stage), share);
               check_signals();
             })}};
  }

 private:
  /// Taking the GIL can mean waiting for other threads, so it is done seldom.
  void check_signals() {
    const auto now = std::chrono::steady_clock::now();
    if (now - last_check_ < std::chrono::milliseconds(50)) return;
    last_check_ = now;
    const nb::gil_scoped_acquire hold;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

  std::optional<cli::ProgressBar> bar_;
  std::chrono::steady_clock::time_point last_check_ = std::chrono::steady_clock::now();
};

/// Returns the report as data, text and page data all at once, since Python keeps no C++ object.
Json answer_of(const Report& report) {
  return {{"data", report.data},
          {"text", report::render_text(report)},
          {"page", report::page_data(report)},
          {"warnings", texts_of(report.diagnostics)},
          {"file", report.attachment}};
}

std::string run(Watcher& watcher, const Source& source, const Words& assignments, bool collectives, bool advises,
                const std::string& measured) {
  report::RunRequest request{.settings = settings_of(source, assignments),
                             .options = {.collectives = collectives, .draws = true},
                             .advises = advises};
  if (!measured.empty()) request.measured = Value(Json(measured), {"measured"}).positive<Duration>();
  return compact_text(answer_of(report::answer(request, watcher.caller(0))));
}

std::string with_records(const Report& report) {
  Json all = answer_of(report);
  all["records"] = report::sweep_records(report.data);
  return compact_text(all);
}

std::string sweep(Watcher& watcher, const Source& source, const Words& assignments, const Words& axes, int threads) {
  return with_records(
      report::answer(report::SweepRequest{settings_of(source, assignments), axes}, watcher.caller(threads)));
}

std::string sweep_rows(const Source& source, const Words& assignments, const std::vector<Words>& grid) {
  const Settings settings = settings_of(source, assignments);
  Json rows = Json::array();
  for (const Words& changes : grid) rows.push_back(report::sweep_row(settings, changes));
  return compact_text(rows);
}

std::string join_sweep(const Words& parts) {
  Json rows = Json::array();
  for (const std::string& part : parts) {
    for (Json& row : Json::parse(part)) rows.push_back(std::move(row));
  }
  rows = report::finish_sweep(std::move(rows));
  const report::Caller silent;
  report::DiagnosticLog log(silent);
  log.warn(report::sweep_warnings(rows));
  return with_records(log.added_to(report::sweep_report(rows)));
}

/// Returns the scenario as one JSON object with absolute paths, so that other machines can read it.
std::string portable(const Source& source, const Words& assignments) {
  return compact_text(settings_of(source, assignments).json(std::nullopt));
}

std::string make_plans(Watcher& watcher, const Source& source, const Words& assignments, const std::string& options) {
  const Json given = Json::parse(options);
  const Json& efficiency = given.at("least_bandwidth");
  const planning::PlanQuestion question{
      .options = {.free = given.at("free").get<Words>(),
                  .max_results = given.at("top").get<int>(),
                  .is_exhaustive = given.at("exhaustive").get<bool>(),
                  .effort = given.at("effort").get<double>()},
      .fewest_gpus = given.at("fewest_gpus").get<bool>(),
      .largest_batch = given.at("largest_batch").get<bool>(),
      .within_budget = given.at("within_budget").get<bool>(),
      .min_bandwidth = efficiency.is_null() ? std::nullopt : std::optional(efficiency.get<double>()),
      .frontier = given.at("frontier").get<Words>(),
      .gpus = given.at("gpus").get<std::vector<int>>()};
  return compact_text(answer_of(report::answer(report::PlanRequest{settings_of(source, assignments), question},
                                               watcher.caller(given.at("threads").get<int>()))));
}

std::string fit_constants(Watcher& watcher, const std::vector<Source>& sources, const std::optional<Source>& site,
                          const Words& assignments) {
  report::CalibrateRequest request{{.assignments = assignments}};
  for (const auto& [name, text] : sources) {
    request.measurements.files.push_back({name, text ? *text : read_text_file(name, max_measurement_file_size)});
    request.sources.push_back(name);
  }
  if (site) request.measurements.site = settings_of(*site, {}).root();
  return compact_text(answer_of(report::answer(std::move(request), watcher.caller(0))));
}

/// Returns what `measure` needs to know of a scenario.
std::string describe_job(const Source& source, const Words& assignments) {
  const Settings settings = settings_of(source, assignments);
  sim::Reading reading;
  const sim::Scenario scenario = frameworks::load_scenario(settings, reading);
  Section root(settings);
  return compact_text(
      {{"written", settings.json(std::nullopt)},
       {"resolved", *reading.resolved},
       {"config", models::read_whole_config(root).value_or(Json())},
       {"parameters", scenario.model.outline().parameters()},
       {"accumulation", scenario.training.accumulation},
       {"bucket_bytes", scenario.parallel.options.buckets.cap(scenario.training.master).value_or(Bytes()).count()},
       {"gpu", scenario.platform.cluster.gpu().name},
       {"gpu_is_host", scenario.platform.cluster.gpu().is_host()}});
}

/// Reads a graph file's text as a scenario would, and returns a line about it.
std::string describe_graph(const std::string& text) {
  const models::CapturedModel captured = models::read_captured_model(Value::from_text(text, {"the graph"}));
  const models::Model model{captured.name(), captured};
  return fmt::format("{}: {} parameters, {}", model.name, short_count(real(model.outline().parameters())),
                     model.shape());
}

void check_output(const std::string& path, const std::string& kind, const std::string& override) {
  report::refuse_other_kind(path, report::file_kinds.parse(kind), override);
}

void save_output(const std::string& path, const std::string& text, const std::string& kind, bool force) {
  if (!force) check_output(path, kind, "force=True");
  write_text_file(path, text);
}

}  // namespace
}  // namespace steptime

NB_MODULE(_core, module) {  // NOLINT: the macro's own names.
  using namespace steptime;
  const nb::call_guard<nb::gil_scoped_release> released;
  module.attr("version") = STEPTIME_VERSION;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    const auto raise = [](const char* type, const std::exception& error) {
      const std::string text = Json::parse(compact_text(error.what()));
      PyErr_SetString(nb::module_::import_("steptime.errors").attr(type).ptr(), text.c_str());
    };
    try {
      std::rethrow_exception(thrown);
    } catch (const InputError& error) {
      raise("InputError", error);
    } catch (const InternalError& error) {
      raise("InternalError", error);
    }
  });
  nb::class_<Watcher>(module, "Watcher")
      .def(nb::init<bool>())
      .def("show", &Watcher::show)
      .def("close", &Watcher::close);
  module.def("run", run, released);
  module.def("sweep", sweep, released);
  module.def("expand_grid", planning::expand_grid, released);
  module.def("sweep_rows", sweep_rows, released);
  module.def("join_sweep", join_sweep, released);
  module.def("portable", portable, released);
  module.def("plan", make_plans, released);
  module.def("calibrate", fit_constants, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), released);
  module.def(
      "html", [](const std::string& page) { return report::render_html(Json::parse(page)); }, released);
  module.def("can_write_html", report::can_write_html);
  module.def("describe_job", describe_job, released);
  module.def("describe_graph", describe_graph, released);
  module.def("gpu_preset_of", [](const std::string& device) { return topologies::gpu_preset_of(device); });
  module.def("check_output", check_output, released);
  module.def("write", save_output, released);
  module.def("main", cli::run_program, released);
}
