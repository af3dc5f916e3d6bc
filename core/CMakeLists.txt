steptime_library(core USES fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                 PRIVATE Boost::headers Iconv::Iconv ZLIB::ZLIB $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
