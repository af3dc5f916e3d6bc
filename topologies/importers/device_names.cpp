#include <cctype>

#include "topologies/catalogs.hpp"
#include "topologies/importers/importers.hpp"

namespace steptime {
namespace {

/// With a space on either side of each word, so that "A10" is not found in "A100".
std::string spaced(std::string_view name) {
  std::string text = " ";
  for (const unsigned char letter : name) text += std::isalnum(letter) ? static_cast<char>(std::tolower(letter)) : ' ';
  return text + ' ';
}

}  // namespace

std::optional<std::string> gpu_preset_of(std::string_view device_name) {
  const Catalog gpus = gpu_catalog();
  std::optional<std::string> best;
  std::size_t longest = 0;
  for (const std::string_view preset : gpus.names()) {
    for (const Value& name : gpus.load(preset).member("device_names").value().elements()) {
      const std::string part = spaced(name.text());
      if (part.size() <= longest || spaced(device_name).find(part) == std::string::npos) continue;
      best = preset;
      longest = part.size();
    }
  }
  return best;
}

}  // namespace steptime
