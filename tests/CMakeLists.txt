find_package(Catch2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(fuzz|consumer)/main\\.cpp$")
if(NOT TARGET steptime_nccl)
  list(FILTER sources EXCLUDE REGEX "/gpu_double/")
endif()
add_executable(steptime-tests ${sources})
target_link_libraries(steptime-tests PRIVATE steptime_cli steptime_api steptime_runner Catch2::Catch2 ZLIB::ZLIB
                                             $<TARGET_NAME_IF_EXISTS:steptime_nccl> $<TARGET_NAME_IF_EXISTS:steptime_cuda_headers>)
steptime_compile_by_folder(steptime-tests)
add_dependencies(steptime-tests steptime steptime-validate)
string(REGEX MATCH fsanitize sanitized "${CMAKE_CXX_FLAGS}")
target_compile_definitions(steptime-tests PRIVATE STEPTIME_ROOT="${PROJECT_SOURCE_DIR}"
                                                  STEPTIME_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
                                                  STEPTIME_IS_SANITIZED=$<BOOL:${sanitized}>
                                                  STEPTIME_CATCH_VERSION=${Catch2_VERSION_MAJOR})
# Optimising the tests would cost more time than it saves.
target_compile_options(steptime-tests PRIVATE -O0)

# Other builds link these. Here they are only for the linter.
add_library(steptime_other_mains OBJECT EXCLUDE_FROM_ALL fuzz/main.cpp install/consumer/main.cpp)
target_link_libraries(steptime_other_mains PRIVATE steptime_core steptime_api)

target_precompile_headers(steptime-tests PRIVATE "<catch2/$<IF:$<VERSION_LESS:${Catch2_VERSION},3>,catch,catch_all>.hpp>"
                          <fmt/format.h> <nlohmann/json.hpp>)
set_source_files_properties(main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# Each case is one CTest test, so that they run side by side. Open MPI never frees what it starts with.
include(Catch)
set(may_start_mpi "[docs]~[slow]")
if(TARGET steptime_mpi)
  string(APPEND may_start_mpi ",[mpi]")
endif()
catch_discover_tests(steptime-tests TEST_SPEC "~[mpi]~[docs]~[slow]")
catch_discover_tests(steptime-tests TEST_SPEC "[slow]~[docs]" PROPERTIES LABELS slow COST 60)
catch_discover_tests(steptime-tests TEST_SPEC "[slow][docs]" PROPERTIES LABELS slow ENVIRONMENT ASAN_OPTIONS=detect_leaks=0 COST 60)
catch_discover_tests(steptime-tests TEST_SPEC "${may_start_mpi}" PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0 COST 60)
if(STEPTIME_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME python COMMAND Python::Interpreter -m pytest -q -p no:cacheprovider WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(python PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endif()
