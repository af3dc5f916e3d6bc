#include "apps/cli/common/console.hpp"

#include <ostream>

#include <fmt/format.h>

#include "core/file_writing.hpp"
#include "core/plain_text.hpp"

namespace steptime::cli {

// One write keeps a line whole among those of other ranks.
void Console::say(std::string_view message) const {
  std::string text = fmt::format("{}: ", speaker);
  for (const std::string& line : lines_of(message)) text += on_one_line(line) + '\n';
  errors << text << std::flush;
}

void Console::report(const std::vector<std::string>& messages, std::string_view kind) const {
  for (const std::string& message : messages) say(fmt::format("{}: {}", kind, message));
}

NamedText Console::read(const std::string& file, Bytes limit) const {
  if (file != "-") return {file, read_text_file(file, limit)};
  return {"standard input", input ? decoded(std::string(*input)) : read_standard_input(limit)};
}

std::vector<NamedText> Console::read_all(const std::vector<std::string>& files) const {
  std::vector<NamedText> texts;
  texts.reserve(files.size());
  for (const std::string& file : files) texts.push_back(read(file));
  return texts;
}

Value Console::load(const std::string& file) const { return Value::from_text(read(file)); }

void Console::write(const std::string& file, std::string_view text) const {
  if (file == "-") {
    output << text;
  } else {
    write_text_file(file, text);
  }
}

int exit_status_of(const Console& console, const std::function<ExitStatus()>& work) {
  const auto complain = [&](std::string_view message, ExitStatus status) {
    console.say(message);
    return static_cast<int>(status);
  };
  try {
    const ExitStatus status = work();
    if (console.output.flush()) return static_cast<int>(status);
    return complain("cannot write to standard output: " + last_system_error(), ExitStatus::failed);
  } catch (const InputError& error) {
    return complain(error.what(), ExitStatus::bad_input);
  } catch (const HangError& error) {
    return complain(error.what(), ExitStatus::hung);
  } catch (const std::bad_alloc&) {
    return complain("out of memory", ExitStatus::failed);
  } catch (const std::exception& error) {
    return complain(error.what(), ExitStatus::failed);
  }
}

}  // namespace steptime::cli
