#include "cli/outputs.hpp"

#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/file_writing.hpp"
#include "report/html.hpp"
#include "sim/scenario/layers.hpp"

namespace steptime {

void prepare_outputs(const Arguments& arguments, std::vector<std::string> further_inputs) {
  std::vector<std::string> inputs = std::move(further_inputs);
  inputs.insert(inputs.end(), arguments.files.begin(), arguments.files.end());
  inputs.insert(inputs.end(), {arguments.subject, arguments.calibration});
  std::set<std::filesystem::path> taken;
  for (const std::string& output : {arguments.html, arguments.trace, arguments.output}) {
    if (output.empty()) continue;
    refuse_to_overwrite(output, inputs);
    const std::filesystem::path path = std::filesystem::absolute(output).lexically_normal();
    if (!taken.insert(path).second) throw InputError(fmt::format("{}: two outputs cannot both go there", output));
    std::error_code error;
    if (!std::filesystem::is_directory(path.parent_path(), error))
      throw InputError(fmt::format("{}: cannot write: no such folder", output));
  }
  refuse_to_replace_other_data(arguments.html, "<html", "a web page");
  if (!arguments.html.empty() && !can_write_html()) html_text({});
}

void refuse_to_replace_other_data(const std::string& output, std::string_view marker, std::string_view kind) {
  std::error_code error;
  if (output == "-" || !std::filesystem::is_regular_file(output, error) || std::filesystem::is_empty(output, error))
    return;
  if (read_text_file(output, largest_measurement_file).find(marker) == std::string::npos)
    throw InputError(fmt::format("{}: exists, and is not {}; remove it, or write to another file", output, kind));
}

Draft prepare_scenario(const std::string& file, const Arguments& arguments, const Console& console) {
  Draft draft(console.load(file), arguments.assignments);
  prepare_outputs(arguments, files_named_in(draft.layers()));
  return draft;
}

void deliver(const Arguments& arguments, const Console& console, const std::function<Page()>& page,
             std::string_view report) {
  if (!arguments.html.empty()) console.write(arguments.html, html_text(page().json()));
  if (arguments.html != "-" && arguments.trace != "-" && arguments.output != "-") console.output << report;
}

void deliver(const Arguments& arguments, const Console& console, const Page& page, const std::function<Json()>& json) {
  deliver(
      arguments, console, [&] { return page; }, arguments.json ? to_text(json()) : page.text());
}

}  // namespace steptime
