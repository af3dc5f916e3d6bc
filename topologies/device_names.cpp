#include <algorithm>

#include "core/plain_text.hpp"
#include "topologies/catalogs.hpp"

namespace steptime::topologies {

std::optional<std::string> gpu_preset_of(std::string_view device_name) {
  const Names brands{"NVIDIA", "Tesla", "GeForce", "AMD", "Instinct"};
  std::string model;
  for (const std::string& word : words_of(device_name)) {
    if (std::ranges::none_of(brands, [&](std::string_view brand) { return same_name(word, brand); })) model += word;
  }
  const Catalog gpus = gpu_catalog();
  for (const std::string_view preset : gpus.names()) {
    if (std::ranges::any_of(gpus.load(preset).member("device_names").value().elements(),
                            [&](const Value& name) { return same_name(name.text(), model); }))
      return std::string(preset);
  }
  return std::nullopt;
}

}  // namespace steptime::topologies
