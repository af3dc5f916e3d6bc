// The Python package runs these two commands itself, since they need PyTorch. This program only lists them.
#include "apps/cli/base/commands.hpp"

namespace steptime::cli {

void add_pytorch_commands(CommandLine& line) {
  const auto refuse = [](const Arguments& /*arguments*/, const Console& /*console*/) -> ExitStatus {
    throw InputError(
        "capture and measure need PyTorch, and so belong to the Python package. Install it with "
        "`pip install '.[torch]'` in steptime's source folder, and run them as `python -m steptime capture ...`");
  };
  for (const auto& [name, description] :
       {std::pair("capture", "Record any PyTorch model as a graph (needs the Python package)"),
        std::pair("measure", "Time real PyTorch steps here (needs the Python package)")})
    line.add_command(name, description, refuse, "").allow_extras()->set_help_flag();
}

}  // namespace steptime::cli
