// The generated sources that hold the presets include nothing but this header, so they compile in an instant.
#pragma once

#include <span>
#include <string_view>

namespace steptime::inline core {

/// A file under a `presets/` folder, compiled into the program.
struct PresetFile {
  std::string_view path;  ///< The folder and the stem, such as "gpus/h100-sxm".
  std::string_view text;
};

}  // namespace steptime::inline core
