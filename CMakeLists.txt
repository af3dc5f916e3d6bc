cmake_minimum_required(VERSION 3.20)
project(steptime VERSION 0.1.0 LANGUAGES CXX)

option(STEPTIME_VALIDATE "Build steptime-validate, with the transports whose libraries are found" OFF)
option(STEPTIME_TESTS "Build the tests" OFF)
option(STEPTIME_BENCH "Build the benchmarks" OFF)
option(STEPTIME_PYTHON "Build the Python module" OFF)
option(STEPTIME_UNITY "Compile each folder as one unit, which is several times as quick" ON)
option(STEPTIME_FUZZ "Build steptime-fuzz, with Clang's libFuzzer" OFF)
option(STEPTIME_WERROR "Treat compiler warnings as errors" OFF)

if(STEPTIME_TESTS OR STEPTIME_BENCH)
  set(STEPTIME_VALIDATE ON)
endif()

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The Python module links the same libraries. With their symbols hidden, that costs the programs no speed.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# Installed programs go on finding the libraries of a conda environment or a site's modules.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_definitions(STEPTIME_VERSION="${PROJECT_VERSION}")

# Fused multiply-adds would make results differ between processors.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
                    -ffp-contract=off $<$<BOOL:${STEPTIME_WERROR}>:-Werror>)

# GCC 12 warns of overlaps inside std::string that cannot happen, and takes the files of a unit for headers.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-subobject-linkage>")

# GCC compiles a folder 7% sooner if it puts off collecting its garbage, for about 130 MB more.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=786432>")

# ccache keeps results that use a precompiled header only if it is told to.
find_program(STEPTIME_CCACHE ccache)
if(STEPTIME_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${STEPTIME_CCACHE}")
  add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fpch-preprocess>"
                      "$<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

if(EMSCRIPTEN)
  include(tools/cmake/browser_libraries.cmake)
else()
  find_package(Boost 1.74 CONFIG REQUIRED)
  find_package(CLI11 2 REQUIRED)
  find_package(Eigen3 NO_MODULE REQUIRED)
  find_package(fmt REQUIRED)
  find_package(Iconv REQUIRED)
  find_package(nlohmann_json 3.10 REQUIRED)
  find_package(pugixml REQUIRED)
  find_package(Threads REQUIRED)
  find_package(tomlplusplus 3 REQUIRED)
  find_package(yaml-cpp REQUIRED)
  find_package(ZLIB REQUIRED)
endif()

include(GNUInstallDirs)
include(tools/cmake/targets.cmake)

# Each folder includes only from those above it.
add_subdirectory(core)
add_subdirectory(models)
add_subdirectory(topologies)
add_subdirectory(sim)
add_subdirectory(frameworks)
add_subdirectory(planning)
add_subdirectory(validate)
add_subdirectory(report)
add_subdirectory(apps/lessons)
add_subdirectory(apps/web)
if(EMSCRIPTEN)
  return()
endif()
add_subdirectory(apps/cli)
add_subdirectory(apps/api)
install(DIRECTORY scenarios DESTINATION "${CMAKE_INSTALL_DATADIR}/steptime")
if(STEPTIME_PYTHON)
  add_subdirectory(apps/python python)
endif()

if(STEPTIME_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
add_subdirectory(tools/snapshot)
if(STEPTIME_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(STEPTIME_BENCH)
  add_subdirectory(tools/bench)
endif()
