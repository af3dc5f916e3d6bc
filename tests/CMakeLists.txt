find_package(Catch2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(fuzz|consumer)/main\\.cpp$")
if(NOT TARGET steptime_nccl)
  list(FILTER sources EXCLUDE REGEX "/gpu_double/")
endif()
add_executable(steptime-tests ${sources})
target_link_libraries(steptime-tests PRIVATE steptime_cli steptime_api steptime_runner Catch2::Catch2 ZLIB::ZLIB
                                             $<TARGET_NAME_IF_EXISTS:steptime_nccl> $<TARGET_NAME_IF_EXISTS:steptime_cuda_headers>)
steptime_compile_in_groups(steptime-tests)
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

# Each test has one tag, and each tag is one CTest test, so that they run side by side.
foreach(source IN LISTS sources)
  file(READ "${source}" text)
  string(REGEX MATCHALL "\"\\[[a-z_]+\\]\"\\) {" found "${text}")
  list(TRANSFORM found REPLACE "[^a-z_]" "")
  list(APPEND tags ${found})
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
list(REMOVE_DUPLICATES tags)
if(NOT TARGET steptime_mpi)
  list(REMOVE_ITEM tags mpi)
endif()
foreach(tag IN LISTS tags)
  add_test(NAME ${tag} COMMAND steptime-tests "[${tag}]")
endforeach()
# The longest go first.
set_tests_properties(search slowness accuracy docs runner PROPERTIES COST 60)
set_tests_properties(core api sweep threads runner programs trainer PROPERTIES LABELS threaded)
if(TARGET steptime_mpi)
  # Open MPI never frees what it starts with.
  set_tests_properties(mpi docs PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endif()
if(STEPTIME_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME python COMMAND Python::Interpreter -m pytest -q -p no:cacheprovider WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(python PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endif()
