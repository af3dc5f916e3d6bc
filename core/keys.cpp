#include "core/keys.hpp"

#include <nlohmann/json.hpp>

namespace steptime::inline core {

KeyBase::KeyBase(KeyGroup* owner, std::string_view name, const KeyRule& rule, KeyDefault otherwise,
                 std::string_view meaning)
    : owner_(owner), name_(name), rule_(rule), otherwise_(otherwise), meaning_(meaning) {
  if (owner != nullptr) owner->add(*this);
}

std::string KeyBase::path() const {
  const std::string above = owner_ != nullptr ? owner_->path() : "";
  return above.empty() ? std::string(name_) : fmt::format("{}.{}", above, name_);
}

Count parse_discrete(const KeyRule& rule, const Value& value) {
  if (rule.kind == KeyRule::Kind::flag) return value.boolean() ? 1 : 0;
  if (rule.kind == KeyRule::Kind::choice) {
    return static_cast<Count>(value.located([&] {
      return index_of_name(rule.what, value.spelling(), {rule.words.begin(), rule.words.end()});
    }));
  }
  const auto min = static_cast<Count>(rule.min);
  const auto max = static_cast<Count>(rule.max);
  return rule.kind == KeyRule::Kind::count ? value.count(min, max) : value.integer(min, max);
}

KeyGroup::KeyGroup(KeyGroup* owner, std::string_view name, std::string_view meaning, Form form,
                   std::string_view shorthand, KeyDefault otherwise)
    : KeyBase(owner, name, {}, otherwise, meaning), form_(form), shorthand_(shorthand) {}

Names KeyGroup::names() const {
  Names all;
  for (const KeyBase* member : members_) all.push_back(member->name());
  return all;
}

const KeyBase* KeyGroup::find(std::string_view path) const {
  const std::size_t dot = path.find('.');
  for (const KeyBase* member : members_) {
    if (member->name() != path.substr(0, dot)) continue;
    if (dot == std::string_view::npos) return member;
    return member->group() != nullptr ? member->group()->find(path.substr(dot + 1)) : nullptr;
  }
  return nullptr;
}

Json KeyGroup::in_full(const Json& value) const {
  return value.is_string() && !shorthand_.empty() ? Json{{shorthand_, value}} : value;
}

}  // namespace steptime::inline core
