// How large a file or a job may be. Each limit is well above real use, and is checked before the work that it bounds.
// docs/limits.md states them for users.
#pragma once

#include <string_view>

#include "core/units.hpp"

namespace steptime {

// Files.
inline constexpr Bytes usual_file_limit = mebibytes(64);
/// Of a file of measurements, packed or unpacked.
inline constexpr Bytes largest_measurement_file = gibibytes(2);
/// yaml-cpp takes some hundred bytes of memory for each byte.
inline constexpr Bytes largest_yaml_file = mebibytes(1);
inline constexpr int deepest_nesting = 64;
/// In one JSON or YAML document. Aliases can make a few lines of YAML stand for very many.
inline constexpr int most_values = 2'000'000;
inline constexpr int most_keys_of_object = 100'000;
inline constexpr int most_lines_of_file = 10'000'000;
inline constexpr int most_words_of_line = 100'000;
inline constexpr int longest_expression = 2000;

// Jobs.
inline constexpr int most_ranks = 1 << 20;
inline constexpr int most_hosts = most_ranks;
inline constexpr Count most_layers = 10'000;
inline constexpr int most_sweep_rows = 100'000;

// Events.
inline constexpr int most_tasks_of_rank = 2'000'000;
inline constexpr int most_tasks_of_pipeline = 8'000'000;
/// Over all the ranks that differ.
inline constexpr Count most_simulated_tasks = 50'000'000;
/// In one channel of one collective.
inline constexpr int most_connections = 5'000'000;
/// At `message` fidelity.
inline constexpr double most_sends = 2e9;

/// Throws InputError, "more THINGS than the limit of MOST", if `count` is over it.
void check_count(Count count, Count most, std::string_view things);
/// The same for the size of a file, and for how deep a document is nested.
void check_size(Bytes size, Bytes most);
void check_nesting(Count depth);

}  // namespace steptime
