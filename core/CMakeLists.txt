steptime_library(core USES fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
