#pragma once

#include <nlohmann/json.hpp>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/json.hpp"

namespace steptime::web {

/// The files that the user has dropped on the page. They have no folders, so only a path's last part counts.
class DroppedFiles final : public Files {
 public:
  /// Keeps a reference to `texts`, which has each file under its name.
  explicit DroppedFiles(const Json& texts) : texts_(texts) {}

  Kind kind_of(const std::filesystem::path& path) const override {
    return texts_.contains(path.filename().string()) ? Kind::file : Kind::missing;
  }
  std::string read(const std::filesystem::path& path) const override {
    if (!exists(path)) throw InputError(path.string() + ": no such file; drop it on the page");
    return texts_.at(path.filename().string());
  }
  std::vector<std::filesystem::path> list(const std::filesystem::path& /*folder*/) const override { return {}; }
  std::string variable(const char* /*name*/) const override { return {}; }

 private:
  const Json& texts_;
};

}  // namespace steptime::web
