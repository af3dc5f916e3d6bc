// Quantities as people write and read them.
#pragma once

#include <string>
#include <string_view>

#include "core/units.hpp"

namespace steptime::inline core {

/// Reads a number and its unit, such as "25 MiB" or "400Gbps". Throws InputError, which shows a right spelling.
template <class Kind>
Kind parse_quantity(std::string_view text);

/// Reads "7.5B", "500M", "1e9" or "1000".
Count parse_count(std::string_view text);

/// These format a quantity with three significant digits, in a convenient unit.
std::string to_text(Duration duration);
std::string to_text(Period period);
std::string to_text(Bytes size);
std::string to_text(Bandwidth rate);
std::string short_count(double count);

/// Formats a rate with every digit, in a form that parse_quantity reads back.
std::string exact_text(Bandwidth rate);

/// Formats a count with thousands separators, as in "1,024".
std::string grouped_count(Count count);

/// Formats a count with its noun, as in "1 node" or "1,024 nodes".
std::string counted(Count count, std::string_view noun);

}  // namespace steptime::inline core
