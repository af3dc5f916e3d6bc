#include "core/limits.hpp"

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/unit_text.hpp"

namespace steptime {

void check_count(Count count, Count most, std::string_view things) {
  if (count > most) throw InputError(fmt::format("more {} than the limit of {}", things, grouped_count(most)));
}

void check_size(Bytes size, Bytes most) {
  if (size > most) throw InputError(fmt::format("larger than the limit of {}", to_text(most)));
}

void check_nesting(Count depth) {
  if (depth > deepest_nesting) throw InputError(fmt::format("nested deeper than the limit of {}", deepest_nesting));
}

}  // namespace steptime
