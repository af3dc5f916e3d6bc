// What a report says of a job's memory.
#pragma once

#include "report/layout.hpp"
#include "sim/analysis/memory.hpp"

namespace steptime::report {

/// Adds a row with a bar for each category at the peak.
void add_memory_rows(const sim::MemoryReport& memory, std::vector<Row>& rows);
std::string memory_verdict(const sim::MemoryReport& memory);
std::vector<std::string> memory_warnings(const sim::MemoryReport& memory);
Json memory_json(const sim::MemoryReport& memory);

}  // namespace steptime::report
