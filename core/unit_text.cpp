#include "core/unit_text.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/plain_text.hpp"
#include "core/spelling.hpp"

namespace steptime::inline core {
namespace {

struct Unit {
  std::string name;
  double scale;
};

struct Dimension {
  std::string expected;
  std::string usual_unit;
  std::vector<Unit> units;
};

std::vector<Unit> with_prefixes(const std::vector<Unit>& bases, bool binary) {
  std::vector<Unit> prefixes{{"", 1}, {"k", 1e3}, {"K", 1e3}, {"M", 1e6}, {"G", 1e9}, {"T", 1e12}, {"P", 1e15}};
  if (binary) prefixes.insert(prefixes.end(), {{"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}});
  std::vector<Unit> units;
  for (const Unit& base : bases) {
    for (const Unit& prefix : prefixes) units.push_back({prefix.name + base.name, prefix.scale * base.scale});
  }
  return units;
}

/// Each row gives a scale, and its spellings.
std::vector<Unit> spelt(const std::vector<std::pair<double, Names>>& rows) {
  std::vector<Unit> units;
  for (const auto& [scale, names] : rows) {
    for (const std::string_view name : names) units.push_back({std::string(name), scale});
  }
  return units;
}

Dimension dimension_of(Duration /*kind*/) {
  return {"a time in ns, us, ms, s, min, h or d", "ms",
          spelt({{1, {"ps"}},
                 {1e3, {"ns", "nsec", "nanosecond", "nanoseconds"}},
                 {1e6, {"us", "\u00b5s", "\u03bcs", "usec", "microsecond", "microseconds"}},
                 {1e9, {"ms", "msec", "millisecond", "milliseconds"}},
                 {1e12, {"s", "sec", "secs", "second", "seconds"}},
                 {60e12, {"min", "mins", "minute", "minutes"}},
                 {3600e12, {"h", "hr", "hrs", "hour", "hours"}},
                 {86400e12, {"d", "day", "days"}},
                 {7 * 86400e12, {"week", "weeks"}}})};
}

Dimension dimension_of(Period /*kind*/) {
  Dimension dimension{"a time in s, min, h or d", "h", dimension_of(Duration()).units};
  for (Unit& unit : dimension.units) unit.scale /= 1e6;
  return dimension;
}

Dimension dimension_of(Bytes /*kind*/) {
  std::vector<Unit> units = with_prefixes({{"B", 1}}, true);
  // Kubernetes and `free -h` leave the B out.
  units.insert(units.end(),
               {{"byte", 1}, {"bytes", 1}, {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}});
  return {"a size in B, MB or GB (powers of 1000) or in KiB, MiB or GiB (powers of 1024)", "MiB", units};
}

Dimension dimension_of(Bandwidth /*kind*/) {
  return {"a rate in Gbit/s (bits) or GB/s (bytes)", "Gbit/s",
          with_prefixes(spelt({{1, {"B/s", "Bps", "B/sec"}},
                               {0.125, {"bit/s", "b/s", "bps", "b/sec", "bit/sec", "bits/s", "bits/sec"}}}),
                        true)};
}

Dimension dimension_of(Power /*kind*/) {
  return {"a power in W", "W", spelt({{1, {"W", "watt", "watts", "Watts"}}, {1e3, {"kW"}}})};
}

Dimension dimension_of(FlopRate /*kind*/) {
  return {"a rate in TFLOP/s", "TFLOP/s",
          with_prefixes(spelt({{1, {"FLOP/s", "FLOPS", "FLOPs", "FLOP/sec", "Flops", "flops"}}}), false)};
}

struct NumberAndUnit {
  double number;
  std::string_view digits;
  std::string_view unit;
};

std::optional<NumberAndUnit> split(std::string_view text) {
  text = trimmed(text);
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789.eE+-"));
  const double number = number_in<double>(digits).value_or(-1);
  if (number < 0) return std::nullopt;
  std::string_view unit = text.substr(digits.size());
  // Text pasted from a data sheet has a no-break space here.
  for (const std::string_view space : {"\u00a0", "\u202f"}) {
    if (unit.starts_with(space)) unit.remove_prefix(space.size());
  }
  // ibstatus follows a rate with the link's width and generation, as in "200 Gb/sec (4X HDR)".
  if (const std::size_t remark = unit.find("/sec ("); remark != std::string_view::npos && unit.ends_with(')'))
    unit = unit.substr(0, unit.find(' ', remark));
  return NumberAndUnit{number, digits, trimmed(unit)};
}

std::optional<double> scaled_number(const std::optional<NumberAndUnit>& reading, std::span<const Unit> units) {
  if (!reading) return std::nullopt;
  for (const Unit& unit : units) {
    if (unit.name == reading->unit) return reading->number * unit.scale;
  }
  return std::nullopt;
}

/// Parses a Slurm time limit, such as "48:00:00" or "2-12:00:00", into seconds.
std::optional<double> clock_seconds(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos || text.size() != colon + 6 || text[colon + 3] != ':') return std::nullopt;
  const std::size_t dash = text.rfind('-', colon);
  const std::optional<unsigned> days = dash == std::string_view::npos ? 0 : number_in<unsigned>(text.substr(0, dash));
  const std::optional<unsigned> hours = number_in<unsigned>(text.substr(dash + 1, colon - dash - 1));
  const unsigned minutes = number_in<unsigned>(text.substr(colon + 1, 2)).value_or(60);
  const unsigned rest = number_in<unsigned>(text.substr(colon + 4)).value_or(60);
  if (!days || !hours || minutes >= 60 || rest >= 60) return std::nullopt;
  return ((*days * 24.0 + *hours) * 60 + minutes) * 60 + rest;
}

/// Returns a clause that says why the written unit is ambiguous, or an empty string if it is simply wrong.
std::string ambiguity_of(std::string_view written, const Dimension& dimension) {
  const std::string_view stem = dimension.units.front().name;
  if (written.empty()) return ", which has no unit";
  if (written == "GT/s") return ", which is one lane's; 16 lanes of 32 GT/s carry 63 GB/s";
  if (written.starts_with(',')) return ", whose comma could mark decimals or thousands";
  const bool is_nearly = std::ranges::any_of(dimension.units, [&](const Unit& unit) {
    return same_name(written, unit.name) || same_name(std::string(written).append(stem), unit.name);
  });
  return is_nearly && stem.starts_with('B') ? ", which could be bits (b) or bytes (B)" : "";
}

/// Returns a valid example that stays close to what was written: "80 GiB" for "80G", and "2 s" for "2s/it".
std::string example_near(const std::optional<NumberAndUnit>& reading, const Dimension& dimension) {
  std::string unit = dimension.usual_unit;
  if (!reading || reading->unit.find_first_of("0123456789") != std::string_view::npos) return "10 " + unit;
  const std::string_view written = reading->unit;
  const char prefix =
      written.empty() ? ' ' : static_cast<char>(std::toupper(static_cast<unsigned char>(written.front())));
  constexpr std::string_view prefixes = "KMGT";
  if (prefixes.find(unit.front()) == std::string_view::npos) {
    for (const Unit& known : dimension.units) {
      if (same_name(written.substr(0, known.name.size()), known.name)) unit = known.name;
    }
  } else if (prefixes.find(prefix) != std::string_view::npos) {
    unit.front() = prefix;
  }
  return fmt::format("{} {}", excerpt(reading->digits), unit);
}

/// `units` must be in ascending order of scale.
std::string in_best_unit(double value, const std::vector<Unit>& units) {
  const Unit* best = &units.front();
  for (const Unit& unit : units) {
    if (std::abs(value) >= 0.9995 * unit.scale) best = &unit;
  }
  const double number = value / best->scale;
  if (std::abs(number) >= 999.5) return fmt::format("{:.0f}{}", number, best->name);
  return fmt::format("{:.3g}{}", number, best->name);
}

}  // namespace

template <class Kind>
Kind parse_quantity(std::string_view text) {
  const Dimension dimension = dimension_of(Kind{});
  const std::optional<NumberAndUnit> reading = split(text);
  if (const auto value = scaled_number(reading, dimension.units)) return Kind(round_to_count(*value));
  if (const auto value = scaled_number(NumberAndUnit{1, {}, "s"}, dimension.units)) {
    if (const auto count = clock_seconds(trimmed(text))) return Kind(round_to_count(*count * *value));
  }
  throw InputError(fmt::format(R"(expected {}, such as "{}"; found "{}"{})", dimension.expected,
                               example_near(reading, dimension), excerpt(text),
                               reading ? ambiguity_of(reading->unit, dimension) : ""));
}

template Duration parse_quantity<Duration>(std::string_view);
template Period parse_quantity<Period>(std::string_view);
template Bytes parse_quantity<Bytes>(std::string_view);
template Bandwidth parse_quantity<Bandwidth>(std::string_view);
template Power parse_quantity<Power>(std::string_view);
template FlopRate parse_quantity<FlopRate>(std::string_view);

Count parse_count(std::string_view text) {
  const std::vector<Unit> units{{"", 1},    {"k", 1e3}, {"K", 1e3}, {"m", 1e6},  {"M", 1e6},
                                {"b", 1e9}, {"B", 1e9}, {"G", 1e9}, {"t", 1e12}, {"T", 1e12}};
  if (const auto value = scaled_number(split(text), units)) return round_to_count(*value);
  throw InputError(fmt::format(R"(expected a count such as 1000000, "350M" or "7.5B"; found "{}")", excerpt(text)));
}

std::string to_text(Duration duration) {
  if (duration == Duration()) return "0 s";
  return in_best_unit(seconds(duration), {{" ns", 1e-9}, {" us", 1e-6}, {" ms", 1e-3}, {" s", 1}});
}

std::string to_text(Period period) {
  return in_best_unit(seconds(period), {{" s", 1}, {" min", 60}, {" h", 3600}, {" d", 86400}});
}

std::string to_text(Bytes size) {
  return in_best_unit(real(size.count()),
                      {{" B", 1}, {" KiB", 0x1p10}, {" MiB", 0x1p20}, {" GiB", 0x1p30}, {" TiB", 0x1p40}});
}

std::string to_text(Bandwidth rate) {
  return in_best_unit(real(rate.count()),
                      {{" B/s", 1}, {" kB/s", 1e3}, {" MB/s", 1e6}, {" GB/s", 1e9}, {" TB/s", 1e12}});
}

std::string short_count(double count) {
  return in_best_unit(count, {{"", 1}, {"k", 1e3}, {"M", 1e6}, {"B", 1e9}, {"T", 1e12}});
}

std::string exact_text(Bandwidth rate) { return fmt::format("{} GB/s", real(rate.count()) / 1e9); }

std::string grouped_count(Count count) {
  std::string text = std::to_string(count);
  for (auto position = std::ssize(text) - 3; position > (count < 0 ? 1 : 0); position -= 3) {
    text.insert(text.begin() + position, ',');
  }
  return text;
}

std::string counted(Count count, std::string_view noun) {
  return fmt::format("{} {}{}", grouped_count(count), noun, count == 1 ? "" : "s");
}

}  // namespace steptime::inline core
