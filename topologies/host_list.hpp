#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/limits.hpp"
#include "core/units.hpp"

namespace steptime::topologies {

/// Throws InputError if `count` is above max_hosts.
void check_host_count(Count count);

/// The names in a Slurm host list, such as "gpu[01-03,07],login". Throws InputError.
std::vector<std::string> expand_host_list(std::string_view list);

}  // namespace steptime::topologies
