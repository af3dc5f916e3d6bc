#include "cli/outputs.hpp"

#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "report/html.hpp"

namespace steptime {

void prepare_outputs(const Arguments& arguments) {
  std::vector<std::string> inputs = arguments.files;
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
  if (!arguments.html.empty() && !can_write_html()) html_text({});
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
