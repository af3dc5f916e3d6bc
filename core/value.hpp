// A JSON value that knows where it came from, so that every complaint names the file and the path.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/files.hpp"
#include "core/json.hpp"
#include "core/spelling.hpp"
#include "core/text_file.hpp"
#include "core/unit_text.hpp"

namespace steptime::inline core {

struct Origin {
  std::string name;              ///< The source's name, as messages show it.
  std::filesystem::path folder;  ///< The folder that relative paths start from.
  bool built_in = false;         ///< The value is from a preset or a default, and not from the user.
};

/// The origin of a tree, and of those of its members that came from elsewhere.
struct Origins {
  Origin origin;
  /// Objects' members are under their keys, and lists' elements under their indices.
  std::map<std::string, Origins, std::less<>> members;
};

/// Something that the user should know, though the work goes on.
struct Diagnostic {
  enum class Severity { note, warning };

  Severity severity = Severity::warning;
  std::string message;
  // These two are empty unless the message is about one place in a file.
  std::string file;
  std::string path;

  /// Returns the whole message, such as "job.json: parallel.prefetch: has no effect".
  std::string text() const;
};

std::vector<std::string> texts_of(const std::vector<Diagnostic>& diagnostics);

class Value {
 public:
  Value(Json root, Origin origin);
  static Value from_text(std::string text, const Origin& origin);
  /// Relative paths in the document start from the folder part of the file's name.
  static Value from_text(NamedText file);
  static Value from_file(const std::filesystem::path& path, const Files& files = disk_files());

  const Json& json() const { return *json_; }
  const Origin& origin() const { return origins_->origin; }
  const std::string& path() const { return path_; }

  bool is_null() const;
  bool is_boolean() const;
  bool is_number() const;
  bool is_text() const;
  bool is_object() const;
  bool is_list() const;

  // Each of these throws InputError if the value is of another type or out of range.
  bool boolean() const;
  std::string text() const;
  double number(double min, double max) const;
  Count integer(Count min, Count max) const;
  /// Reads an integer, or text such as "7.5B".
  Count count(Count min, Count max) const;
  /// Checks a file format's version number, which must be from 1 to `newest`.
  void expect_version(Count newest) const;
  /// Reads a path, which is taken as relative to the file that holds this value.
  std::filesystem::path file_path() const;
  std::vector<Value> elements() const;
  std::vector<std::pair<std::string, Value>> members() const;
  std::optional<Value> member(std::string_view key) const;

  template <class Kind>
  Kind quantity() const {
    return located([&] { return parse_quantity<Kind>(spelling()); });
  }

  template <class Kind>
  Kind positive() const {
    const Kind result = quantity<Kind>();
    if (result == Kind()) fail_expecting("more than zero");
    return result;
  }

  /// Reads a bandwidth from 1 kB/s to 100 TB/s. Those bounds keep the arithmetic of link sharing in range.
  Bandwidth bandwidth() const;

  template <class Enum, std::size_t Size>
  Enum choice(const Vocabulary<Enum, Size>& words) const {
    return located([&] { return words.parse(spelling()); });
  }

  /// Calls `read`, and adds this value's place to any InputError from it.
  template <class Read>
  auto located(Read read) const -> decltype(read()) {
    try {
      return read();
    } catch (const InputError& error) {
      fail(error.what());
    }
  }

  /// Returns a string's own text, and any other value as JSON.
  std::string spelling() const;
  /// Returns "file: path: text".
  std::string message(std::string_view text) const;
  Diagnostic warning(std::string_view text) const;
  [[noreturn]] void fail(std::string_view text) const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

  /// A value that stands in for this object's missing member.
  Value stand_in(std::string_view key, Json json) const;

 private:
  friend class Settings;
  struct Document;

  static Value merged(Json root, Origins origins, std::string path);
  /// The origins of this value and of its members.
  Origins origins() const { return has_own_origins_ ? *origins_ : Origins{origin()}; }

  Value child(const Json& json, std::string_view key, std::string path) const;
  std::string path_of(std::string_view key) const;

  std::shared_ptr<const Document> document_;
  const Json* json_;
  /// This value's own entry in the tree of origins, or else its nearest ancestor's.
  const Origins* origins_;
  bool has_own_origins_ = true;
  std::string path_;
};

}  // namespace steptime::inline core
