# Under Emscripten, the libraries are the host's own headers. Each gets a link in one folder, since the rest of the
# host's include folder would hide Emscripten's C library. Only yaml-cpp is compiled, from the source that ./dev unpacks
# beside this build. No page reads XML or gzip.
set(headers "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${headers}")
foreach(name boost fmt nlohmann toml++)
  find_file(STEPTIME_HEADERS_${name} ${name} PATHS /usr/include /usr/local/include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  file(CREATE_LINK "${STEPTIME_HEADERS_${name}}" "${headers}/${name}" SYMBOLIC)
endforeach()
foreach(library Boost::headers Eigen3::Eigen fmt::fmt Iconv::Iconv nlohmann_json::nlohmann_json pugixml::pugixml Threads::Threads
                tomlplusplus::tomlplusplus ZLIB::ZLIB)
  add_library(${library} INTERFACE IMPORTED)
  target_include_directories(${library} INTERFACE "${headers}")
endforeach()
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
add_compile_definitions(FMT_HEADER_ONLY BOOST_NO_CXX98_FUNCTION_BASE)
# Sizes have 32 bits there, so every index is a conversion.
add_compile_options(-fwasm-exceptions -Wno-shorten-64-to-32)
add_link_options(-fwasm-exceptions)

file(GLOB yaml_sources "${PROJECT_BINARY_DIR}/../yaml-cpp/src/*.cpp")
add_library(yaml-cpp STATIC ${yaml_sources})
target_include_directories(yaml-cpp SYSTEM PUBLIC "${PROJECT_BINARY_DIR}/../yaml-cpp/include")
target_compile_options(yaml-cpp PRIVATE -Oz -w)
