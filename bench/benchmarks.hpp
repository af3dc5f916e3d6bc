// Each benchmark returns its report.
#pragma once

#include <string>

namespace steptime::bench {

/// Llama 3 8B on more and more GPUs.
std::string scale();

}  // namespace steptime::bench
