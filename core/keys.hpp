// Each key of a scenario is declared once, as a member of the KeyGroup that stands for its object:
//
//   Key<int> tensor{this, "tensor", integers(1, max_degree), 1, "The tensor-parallel degree."};
//
// Parsing, the default, the check for unknown keys, `--resolved`, the JSON Schema and docs/reference.md all follow from
// that declaration. A reader then calls `section.read(keys.tensor)`, and a search calls `keys.tensor.set(2)`.
#pragma once

#include <span>
#include <variant>

#include <fmt/format.h>

#include "core/value.hpp"

namespace steptime::inline core {

/// The values that a key takes.
struct KeyRule {
  enum class Kind { flag, integer, count, number, size, time, rate, text, choice, name, custom };

  Kind kind = Kind::text;
  /// The bounds of a number. A size or a time with a `min` above zero must be positive.
  double min = 0;
  double max = 0;
  /// For a choice or a name, the noun that messages use. For a custom rule, a description of its values.
  std::string_view what;
  std::span<const std::string_view> words;
  Names (*names)() = nullptr;
  /// A custom rule's JSON Schema.
  std::string_view schema;
  /// The value may be the path of a file, relative to the scenario's folder.
  bool may_name_file = false;
};

/// A rule whose values are read as `Type`. Where `Type` is Value, the key's reader does the checking.
template <class Type>
struct RuleFor : KeyRule {};

constexpr RuleFor<bool> flags() { return {{KeyRule::Kind::flag}}; }
constexpr RuleFor<int> integers(int min, int max) { return {{KeyRule::Kind::integer, real(min), real(max)}}; }
constexpr RuleFor<Count> large_integers(Count min, Count max) {
  return {{KeyRule::Kind::integer, real(min), real(max)}};
}
/// Integers that may also be written as text, such as "7.5B".
constexpr RuleFor<Count> counts(Count min, Count max) { return {{KeyRule::Kind::count, real(min), real(max)}}; }
constexpr RuleFor<double> numbers(double min, double max) { return {{KeyRule::Kind::number, min, max}}; }
constexpr RuleFor<double> fractions() { return numbers(0.001, 1); }
constexpr RuleFor<Bytes> byte_sizes() { return {{KeyRule::Kind::size}}; }
template <class Time = Duration>
constexpr RuleFor<Time> time_spans() {
  return {{KeyRule::Kind::time}};
}
constexpr RuleFor<Bandwidth> bandwidths() { return {{KeyRule::Kind::rate}}; }
template <class Type = std::string>
constexpr RuleFor<Type> any_text() {
  return {{KeyRule::Kind::text}};
}

template <class Enum, std::size_t Size>
constexpr RuleFor<Enum> one_of(const Vocabulary<Enum, Size>& words) {
  return {{.kind = KeyRule::Kind::choice, .what = words.what, .words = words.words}};
}
/// A rule for the name of a preset or a plugin. `what` is the kind as `steptime list` spells it, or is empty if that
/// command does not list the kind.
constexpr RuleFor<Value> named(std::string_view what, Names (*names)()) {
  return {{.kind = KeyRule::Kind::name, .what = what, .names = names}};
}
constexpr RuleFor<Value> custom(std::string_view in_words, std::string_view schema) {
  return {{.kind = KeyRule::Kind::custom, .what = in_words, .schema = schema}};
}

template <class Type>
constexpr RuleFor<Type> above_zero(RuleFor<Type> rule) {
  rule.min = 1;
  return rule;
}
template <class Type>
constexpr RuleFor<Type> or_path(RuleFor<Type> rule) {
  rule.may_name_file = true;
  return rule;
}

/// The default comes from a preset or from other keys, or the key is optional. `in_words` says which, for the manual.
struct Depends {
  std::string_view in_words;
};
/// The key has no default. Messages show `example`.
struct Required {
  std::string_view example;
};
using KeyDefault = std::variant<Depends, Required, bool, int, double, const char*>;
inline constexpr Depends from_preset{"The preset's"};
inline constexpr Depends no_default;

class KeyGroup;

class KeyBase {
 public:
  /// Adds the key to `owner`, unless that is null.
  KeyBase(KeyGroup* owner, std::string_view name, const KeyRule& rule, KeyDefault otherwise, std::string_view meaning);
  KeyBase(const KeyBase&) = delete;
  KeyBase& operator=(const KeyBase&) = delete;
  virtual ~KeyBase() = default;

  std::string_view name() const { return name_; }
  operator std::string_view() const { return name_; }
  /// Returns the key's dotted path, such as "parallel.tensor".
  std::string path() const;
  const KeyRule& rule() const { return rule_; }
  const KeyDefault& otherwise() const { return otherwise_; }
  std::string_view meaning() const { return meaning_; }
  /// Returns the group of nested keys, or null unless the key holds an object.
  virtual const KeyGroup* group() const { return nullptr; }

  // These two return an assignment, as --set and Settings::with take it.
  template <class Setting>
  std::string set(const Setting& value) const {
    return fmt::format("{}={}", path(), value);
  }
  std::string unset() const { return path() + "=null"; }

 private:
  const KeyGroup* owner_;
  std::string_view name_;
  KeyRule rule_;
  KeyDefault otherwise_;
  std::string_view meaning_;
};

/// Reads a flag, an integer or the index of a choice.
Count parse_discrete(const KeyRule& rule, const Value& value);

template <class Type>
class Key final : public KeyBase {
 public:
  Key(KeyGroup* owner, std::string_view name, const RuleFor<Type>& rule, KeyDefault otherwise, std::string_view meaning)
      : KeyBase(owner, name, rule, otherwise, meaning) {}

  /// Throws InputError if the value breaks the key's rule.
  Type parse(const Value& value) const {
    const KeyRule& own = rule();
    if constexpr (std::is_same_v<Type, Value>) {
      return value;
    } else if constexpr (std::is_same_v<Type, std::string>) {
      return value.text();
    } else if constexpr (std::is_same_v<Type, Bandwidth>) {
      return value.bandwidth();
    } else if constexpr (std::is_same_v<Type, double>) {
      return value.number(own.min, own.max);
    } else if constexpr (std::is_integral_v<Type> || std::is_enum_v<Type>) {
      return static_cast<Type>(parse_discrete(own, value));
    } else {
      return own.min > 0 ? value.positive<Type>() : value.quantity<Type>();
    }
  }
};

/// The keys of one object. A derived struct declares them as its members.
class KeyGroup : public KeyBase {
 public:
  enum class Form {
    object,
    open_object,  ///< The object also takes keys that are not declared.
    list,         ///< The key holds a list of such objects.
    cases         ///< The key holds a list, of which each entry's `kind` names one of the member groups.
  };

  /// If `shorthand` names a member, a string in place of the object stands for {`shorthand`: string}.
  KeyGroup(KeyGroup* owner, std::string_view name, std::string_view meaning, Form form = Form::object,
           std::string_view shorthand = {}, KeyDefault otherwise = no_default);

  const KeyGroup* group() const override { return this; }
  Form form() const { return form_; }
  std::string_view shorthand() const { return shorthand_; }
  const std::vector<const KeyBase*>& members() const { return members_; }
  Names names() const;
  /// Follows a dotted path from this group. Returns null if no such key is declared.
  const KeyBase* find(std::string_view path) const;
  /// Returns the object that a bare name stands for. Anything else is returned as it is.
  Json in_full(const Json& value) const;

  void add(const KeyBase& member) { members_.push_back(&member); }

 private:
  Form form_;
  std::string_view shorthand_;
  std::vector<const KeyBase*> members_;
};

}  // namespace steptime::inline core
