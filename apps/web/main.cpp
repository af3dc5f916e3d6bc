// The functions through which page/worker.js calls the simulator.
#include <cstring>

#include "apps/web/dropped_files.hpp"
#include "apps/web/service.hpp"

extern "C" {

/// progress.js defines this function.
void steptime_progress(const char* stage, std::size_t letters, double share);

/// The caller frees the reply.
char* steptime_serve(const char* request, const char* bytes, std::size_t size) {
  const steptime::Progress progress(
      [](std::string_view stage, double share) { steptime_progress(stage.data(), stage.size(), share); });
  return strdup(steptime::web::serve(request, std::string(bytes, size), progress).c_str());
}
}

namespace steptime::inline core {

// A browser has no disk. These definitions take the place of those in core/files.cpp, which need zlib.

std::string read_text_file(const std::filesystem::path& path, Bytes /*limit*/) { return disk_files().read(path); }

const Files& disk_files() {
  static const Json none = Json::object();
  static const web::DroppedFiles files(none);
  return files;
}

}  // namespace steptime::inline core
