steptime_library(core USES fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                 PRIVATE Boost::headers Iconv::Iconv ZLIB::ZLIB $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
# A browser has no disk, and apps/web/main.cpp says so in this file's place.
if(EMSCRIPTEN)
  set_source_files_properties(files.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
