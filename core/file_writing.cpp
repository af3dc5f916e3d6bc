#include "core/file_writing.hpp"

#include <csignal>
#include <cstdio>
#include <random>

#include <fmt/format.h>
#include <unistd.h>

#include "core/errors.hpp"

namespace steptime::inline core {
namespace {

namespace fs = std::filesystem;

/// Blocks the signals that would end the process, for the lifetime of this object.
class SignalHold {
 public:
  SignalHold() {
    sigset_t held;
    sigemptyset(&held);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&held, number);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  SignalHold(const SignalHold&) = delete;
  SignalHold& operator=(const SignalHold&) = delete;
  ~SignalHold() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

std::FILE* create(const fs::path& path, const char* mode) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) throw InputError("cannot write: " + last_system_error());
  return file;
}

/// Returns the cause of a failure, or an empty string. Some file systems report a full disk only when asked to sync.
std::string fill_and_close(std::FILE* file, std::string_view text, bool syncs) {
  const bool is_written = (text.empty() || std::fwrite(text.data(), text.size(), 1, file) == 1) &&
                          std::fflush(file) == 0 && (!syncs || fsync(fileno(file)) == 0 || errno == EINVAL);
  std::string cause = is_written ? "" : last_system_error();
  return std::fclose(file) != 0 && is_written ? last_system_error() : cause;
}

std::string replace_whole(const fs::path& path, std::string_view text) {
  const SignalHold hold;
  const fs::path temporary = path.parent_path() / fmt::format(".steptime-{:08x}.partial", std::random_device()());
  std::FILE* file = create(temporary, "wbx");
  std::error_code error;
  if (const fs::file_status old = fs::status(path, error); !error) fs::permissions(temporary, old.permissions(), error);
  std::string cause = fill_and_close(file, text, true);
  if (cause.empty() && std::rename(temporary.c_str(), path.c_str()) != 0) cause = last_system_error();
  if (!cause.empty()) fs::remove(temporary, error);
  return cause;
}

/// Renaming would replace a device or a pipe, or take a file from under the shell that opened it as /dev/stdout.
bool must_write_in_place(const fs::path& path) {
  std::error_code error;
  const bool is_descriptor = path.native().starts_with("/dev/std") || path.parent_path().filename() == "fd";
  return !fs::is_regular_file(path, error) ? fs::exists(fs::symlink_status(path, error))
                                           : is_descriptor && fs::is_symlink(path, error);
}

}  // namespace

void write_text_file(const fs::path& path, std::string_view text) {
  const std::string cause = at_place(path.string(), [&] {
    if (must_write_in_place(path)) return fill_and_close(create(path, "wb"), text, false);
    return replace_whole(fs::is_symlink(path) ? fs::canonical(path) : path, text);
  });
  if (!cause.empty()) throw std::runtime_error(fmt::format("{}: cannot write: {}", path.string(), cause));
}

void refuse_to_overwrite(const std::string& output, const std::vector<std::string>& inputs) {
  std::error_code error;
  for (const std::string& input : inputs) {
    if (std::filesystem::equivalent(output, input, error))
      throw InputError(fmt::format("{}: this is an input; write to another file", output));
  }
}

}  // namespace steptime::inline core
