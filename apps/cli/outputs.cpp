#include "apps/cli/outputs.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/file_writing.hpp"
#include "report/html.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime {

void prepare_outputs(const Arguments& arguments, std::vector<std::string> further_inputs) {
  std::vector<std::string> inputs = std::move(further_inputs);
  inputs.insert(inputs.end(), arguments.files.begin(), arguments.files.end());
  inputs.insert(inputs.end(), {arguments.subject, arguments.calibration});
  std::ranges::replace(inputs, std::string("-"), std::string("/dev/stdin"));
  std::set<std::filesystem::path> taken;
  for (const auto& [output, kind] : {std::pair{arguments.html, FileKind::page},
                                     {arguments.trace, FileKind::timeline},
                                     {arguments.output, arguments.output_kind}}) {
    if (output.empty()) continue;
    refuse_to_overwrite(output, inputs);
    const std::filesystem::path path = std::filesystem::absolute(output).lexically_normal();
    if (!taken.insert(path).second) throw InputError(fmt::format("{}: two outputs cannot both go there", output));
    std::error_code error;
    if (!std::filesystem::is_directory(path.parent_path(), error))
      throw InputError(fmt::format("{}: cannot write: no such folder", output));
    if (!arguments.force && output != "-" && output != "/dev/stdout") refuse_other_kind(output, kind, "--force");
  }
  if (!arguments.html.empty() && !can_write_html()) html_text({});
}

Settings prepare_scenario(const std::string& file, const Arguments& arguments, const Console& console) {
  Settings draft = scenario_settings(console.load(file), arguments.assignments);
  prepare_outputs(arguments, draft.named_files());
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
