#include "cli/common/console.hpp"

#include <ostream>
#include <utility>

#include <fmt/format.h>

#include "core/file_writing.hpp"
#include "core/plain_text.hpp"

namespace steptime {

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
  return {"standard input", read_text(input, "standard input", limit)};
}

std::vector<NamedText> Console::read_all(const std::vector<std::string>& files) const {
  std::vector<NamedText> texts;
  texts.reserve(files.size());
  for (const std::string& file : files) texts.push_back(read(file));
  return texts;
}

Value Console::load(const std::string& file) const {
  NamedText contents = read(file);
  return Value::from_text(std::move(contents.text), {contents.name, std::filesystem::path(file).parent_path()});
}

void Console::write(const std::string& file, std::string_view text) const {
  if (file == "-") {
    output << text;
  } else {
    write_text_file(file, text);
  }
}

ProgressBar::~ProgressBar() {
  if (shown_ >= 0) console_.errors << "\r\033[K" << std::flush;
}

Workers ProgressBar::workers() {
  if (!console_.is_terminal) return {threads_};
  return {threads_, [this](int done, int all) {
            const int share = 100 * done / all;
            if (std::exchange(shown_, share) != share)
              console_.errors << fmt::format("\r[{:<50}] {:>3}%", std::string(share / 2, '#'), share) << std::flush;
          }};
}

double read_percentage(std::string_view option, const std::string& text) {
  const std::string_view written = trimmed(text);
  const double number = number_in<double>(trimmed(written.substr(0, written.size() - 1))).value_or(-1);
  if (!written.ends_with('%') || number < 0)
    throw InputError(fmt::format(R"({}: expected a percentage such as 10%; found "{}")", option, text));
  return number / 100;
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

void refuse_to_overwrite(const std::string& output, const std::vector<std::string>& inputs) {
  std::error_code error;
  for (const std::string& input : inputs) {
    if (std::filesystem::equivalent(output, input, error))
      throw InputError(fmt::format("{}: this is an input; write to another file", output));
  }
}

std::vector<Bytes> read_sizes(const std::vector<std::string>& words) {
  std::vector<Bytes> sizes;
  sizes.reserve(words.size());
  for (const std::string& word : words) {
    const std::size_t unit = word.find_first_not_of("0123456789");
    const bool is_prefix =
        unit > 0 && unit + 1 == word.size() && std::string_view("KMGTkmgt").find(word.back()) != std::string_view::npos;
    const std::string binary =
        is_prefix ? fmt::format("{}{:c}iB", word.substr(0, unit), std::toupper(word.back())) : word;
    sizes.push_back(
        at_place("--sizes", [&] { return parse_quantity<Bytes>(unit == std::string::npos ? word + " B" : binary); }));
  }
  return sizes;
}

}  // namespace steptime
