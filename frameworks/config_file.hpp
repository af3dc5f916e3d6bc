// Tells which tool a file is for, and parses it.
#pragma once

#include <string>
#include <vector>

#include "core/value.hpp"

namespace steptime::frameworks {

/// Where two configs disagree, the tool that is listed first wins. A scenario counts as steptime's own config.
enum class Tool { steptime, deepspeed, axolotl, transformers, trl, llama_factory, torchtitan, megatron, accelerate };
inline constexpr auto tools = vocabulary<Tool>("tool", "steptime", "deepspeed", "axolotl", "transformers", "trl",
                                               "llama-factory", "torchtitan", "megatron", "accelerate");

/// Whether the tool is the program that trains, and not an engine or a launcher that such a program uses.
constexpr bool is_software(Tool tool) { return tool > Tool::deepspeed && tool < Tool::accelerate; }

// An exported file begins with comments. Import reads back those that begin with these words.
inline constexpr std::string_view export_mark = "Written by steptime for ";
inline constexpr std::string_view assumption_mark = "Assumes: ";
inline constexpr std::string_view environment_mark = "Environment: ";

struct Config {
  Tool tool;
  Value document;
  /// What the script, the data or the launch decides, in the syntax of --set.
  std::vector<std::string> assumptions;
  /// The tool printed these arguments itself, defaults and all.
  bool is_dump = false;
  std::vector<std::string> notes;
  /// The config of Accelerate that a command line names, or nothing.
  std::filesystem::path launcher_file;
  /// The GPUs of all machines, if a command line gives them without the count of machines.
  std::optional<Count> processes;
  /// The further files that were read.
  std::vector<std::string> files;
};

// These throw InputError. `stated` is the tool that the user named, which holds for any file but a scenario, a model's
// config, and DeepSpeed's or Accelerate's.
Config read_config_file(const NamedText& file, std::optional<Tool> stated);
/// The words may include a launcher and its options, and name a config file, which they then override.
Config read_command(const std::vector<std::string>& words, Tool tool, const Origin& origin);

/// Returns the assumption that a setting such as PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True makes, if any.
std::optional<std::string> allocator_assumption(std::string_view setting);

}  // namespace steptime::frameworks
