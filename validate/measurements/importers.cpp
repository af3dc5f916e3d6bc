#include "validate/measurements/importers.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "frameworks/import.hpp"
#include "validate/measurements/kernel_table.hpp"

namespace steptime::validate {

Imported import_lines(const NamedText& file) {
  const auto origin = [&](std::string name) {
    return Origin{std::move(name), std::filesystem::path(file.name).parent_path()};
  };
  std::vector<std::pair<std::string, std::string>> lines;
  int number = 0;
  for (const std::string& line : at_place(file.name, [&] { return lines_of(file.text); })) {
    ++number;
    if (const std::string_view text = trimmed(line); !text.empty() && !text.starts_with("//") && !text.starts_with('#'))
      lines.emplace_back(fmt::format("{}:{}", file.name, number), text);
  }

  if (lines.empty()) throw InputError(file.name + ": has only comments");

  // The file may instead hold one indented JSON object, or a list of objects.
  if (lines.front().second.starts_with('[') || lines.front().second.find('}') == std::string::npos) {
    const Value whole = Value::from_text(file.text, origin(file.name));
    return {whole.is_list() ? whole.elements() : std::vector{whole}};
  }
  Imported imported;
  for (const auto& [name, text] : lines) {
    try {
      imported.lines.push_back(Value::from_text(text, origin(name)));
    } catch (const InputError&) {
      // A run that is killed may leave the start of a line, and a later run appends after it.
      const bool is_cut_off = text.starts_with('{') && std::ranges::count(text, '{') > std::ranges::count(text, '}');
      if (!is_cut_off) throw;
      if (imported.lines.empty()) return {{Value::from_text(file.text, origin(file.name))}};
      imported.notes.push_back(name + ": left out, because it is cut off");
    }
  }
  return imported;
}

Imported import_training_log(const NamedText& file, const frameworks::TrainingLog& log, const TraceContext& context) {
  Json line = log.results();
  if (line.empty()) throw InputError(fmt::format("{}: {}", file.name, log.summary()));
  Imported imported{.notes = log.notes};
  imported.notes.push_back(fmt::format("{}: {}", file.name, log.summary()));
  line["scenario"] = Json::object();
  if (!log.device.empty()) line["device"] = log.device;
  if (log.config && log.config->is_dump && log.gpus) {
    Json job = frameworks::import_log(log, file.name).scenario;
    if (job.contains("model")) {
      job.erase("job");
      job["cluster"] = frameworks::cluster_of_gpus(*log.gpus, context.gpus_per_node, imported.notes);
      for (const Json& omission : job.value("not_modelled", Json::array()))
        imported.notes.push_back("not modelled: " + omission.get<std::string>());
      line.update({{"scenario", std::move(job)}, {"is_whole_job", true}});
    }
  }
  if (!line.contains("is_whole_job")) {
    if (!context.has_model)
      throw InputError(fmt::format("{}: {}. It does not print the whole job, so describe that with --scenario",
                                   file.name, log.summary()));
    if (log.global_batch) line["logged_global_batch"] = *log.global_batch;
  }
  if (log.gpus) line["logged_gpus"] = *log.gpus;
  imported.lines.emplace_back(std::move(line), Origin{file.name});
  return imported;
}

Imported import_measurements(const NamedText& file, const TraceContext& context, bool was_found) {
  const auto has = [&](std::string_view part) { return file.text.find(part) != std::string::npos; };
  const std::string_view text = trimmed(file.text);
  if (text.empty()) throw InputError(file.name + ": is empty");
  if (text.starts_with("<!")) throw UnknownFile(file.name + ": is a web page, not a measurement");
  if (has(fmt::format(R"("{}")", sim::calibration_format)) && has(R"("parts")")) {
    // In a folder, a calibration most likely lies beside the measurements that it holds.
    std::vector<Value> kept =
        was_found ? std::vector<Value>() : sim::read_calibration(Value::from_text(file)).measurements;
    if (kept.empty())
      throw UnknownFile(file.name + ": is a calibration, not a measurement; give it with --calibration");
    return {std::move(kept)};
  }
  if (is_kernel_table(text)) return import_kernel_table(file);
  if (has(R"("traceEvents")")) return import_trace(file, context);
  if (!has(R"("scenario")") && !has(R"("points")")) {
    if (const auto log = frameworks::read_training_log(file)) return import_training_log(file, *log, context);
    if (has(R"("nthreads")")) return import_nccl_tests(file, parse_nccl_tests_json(Value::from_text(file)));
    if (has("nThread") || has("busbw"))
      return import_nccl_tests(file, at_place(file.name, [&] { return parse_nccl_tests(file.text); }));
    if (has("Test NCCL failure")) throw InputError(file.name + ": nccl-tests failed before it measured anything");
  }
  if (has("{\"") || has("\":")) return import_lines(file);
  throw UnknownFile(
      file.name +
      ": expected measurement lines, a training log, the output of nccl-tests, a PyTorch profiler trace, or a table "
      "whose first line names a `kernel` column");
}

}  // namespace steptime::validate
