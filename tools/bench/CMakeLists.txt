find_library(SIMGRID_LIBRARY simgrid REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(steptime-bench ${sources} ../../tests/agreement.cpp ../../tests/random_cases.cpp ../../tests/sweep_errors.cpp)
steptime_compile_by_folder(steptime-bench)
target_link_libraries(steptime-bench PRIVATE steptime_cli "${SIMGRID_LIBRARY}")
target_compile_definitions(steptime-bench PRIVATE STEPTIME_ROOT="${PROJECT_SOURCE_DIR}"
                                                  STEPTIME_PROGRAM="$<TARGET_FILE:steptime>")
