#include "core/limits.hpp"

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/unit_text.hpp"

namespace steptime::inline core {

void check_count(Count count, Count max, std::string_view things) {
  if (count > max) throw InputError(fmt::format("more {} than the limit of {}", things, grouped_count(max)));
}

void check_size(Bytes size, Bytes max) {
  if (size > max) throw InputError(fmt::format("larger than the limit of {}", to_text(max)));
}

void check_nesting(Count depth) {
  if (depth > max_nesting) throw InputError(fmt::format("nested deeper than the limit of {}", max_nesting));
}

}  // namespace steptime::inline core
