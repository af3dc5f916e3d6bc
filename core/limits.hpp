// How large a file or a job may be. Each limit is well above real use, and is checked before the work that it bounds.
// docs/limits.md states them for users.
#pragma once

#include <string_view>

#include "core/units.hpp"

namespace steptime::inline core {

// Files.
inline constexpr Bytes default_file_limit = mebibytes(64);
/// The max size of a file of measurements, compressed or not.
inline constexpr Bytes max_measurement_file_size = gibibytes(2);
/// YAML has a lower limit, since yaml-cpp takes some hundred bytes of memory for each byte of the file.
inline constexpr Bytes max_yaml_file_size = mebibytes(1);
inline constexpr int max_nesting = 64;
/// The max values in one JSON or YAML document. Aliases can make a few lines of YAML stand for very many values.
inline constexpr int max_values = 2'000'000;
inline constexpr int max_keys_of_object = 100'000;
inline constexpr int max_lines_of_file = 10'000'000;
inline constexpr int max_words_of_line = 100'000;
inline constexpr int max_expression_length = 2000;

// Jobs.
inline constexpr int max_ranks = 1 << 20;
inline constexpr int max_hosts = max_ranks;
inline constexpr Count max_layers = 10'000;
/// The max calls, and the max buffers, in one micro-batch of a captured graph.
inline constexpr Count max_captured_calls = 1'000'000;
inline constexpr int max_sweep_rows = 100'000;

// Events.
inline constexpr int max_tasks_of_rank = 2'000'000;
inline constexpr int max_tasks_of_pipeline = 8'000'000;
/// The max tasks in one simulation, summed over all the ranks that differ.
inline constexpr Count max_simulated_tasks = 50'000'000;
/// The max connections that are listed for one channel of one collective.
inline constexpr int max_connections = 5'000'000;
/// The max pairs of an all-to-all under ECMP, where each has a route of its own.
inline constexpr Count max_hashed_pairs = Count{1} << 28;
/// The max sends in a simulation at `message` fidelity.
inline constexpr double max_sends = 2e9;

/// Throws InputError, "more THINGS than the limit of MAX", if `count` is over `max`.
void check_count(Count count, Count max, std::string_view things);
/// These two throw InputError if a file is too large, or if a document is nested too deeply.
void check_size(Bytes size, Bytes max);
void check_nesting(Count depth);

}  // namespace steptime::inline core
