find_package(Catch2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
set(tags core models topologies collectives network agreement training frameworks model_parallel compute analysis lockstep stragglers planning sweep search slowness fine_tuning importers diagnosis accuracy scenario cli docs measurements fit runner programs teaching)
if(TARGET steptime_nccl)
  list(APPEND tags nccl)
else()
  list(FILTER sources EXCLUDE REGEX "/gpu_double/")
endif()
add_executable(steptime-tests ${sources})
target_link_libraries(steptime-tests PRIVATE steptime_cli steptime_runner Catch2::Catch2 ZLIB::ZLIB
                                             $<TARGET_NAME_IF_EXISTS:steptime_nccl> $<TARGET_NAME_IF_EXISTS:steptime_cuda_headers>)
steptime_compile_by_folder(steptime-tests)
add_dependencies(steptime-tests steptime steptime-validate)
if(TARGET steptime_mpi)
  list(APPEND tags mpi)
endif()
target_compile_definitions(steptime-tests PRIVATE STEPTIME_ROOT="${PROJECT_SOURCE_DIR}"
                                                  STEPTIME_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
                                                  STEPTIME_CATCH_VERSION=${Catch2_VERSION_MAJOR})
# Optimising the tests would cost more time than it saves.
target_compile_options(steptime-tests PRIVATE -O0)

foreach(tag IN LISTS tags)
  add_test(NAME ${tag} COMMAND steptime-tests "[${tag}]")
endforeach()
if(STEPTIME_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME python COMMAND Python::Interpreter -m pytest -q -p no:cacheprovider WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(python PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endif()
