file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(steptime-bench ${sources})
target_link_libraries(steptime-bench PRIVATE steptime_report)
target_compile_definitions(steptime-bench PRIVATE STEPTIME_ROOT="${PROJECT_SOURCE_DIR}"
                                                  STEPTIME_PROGRAM="$<TARGET_FILE:steptime>")
