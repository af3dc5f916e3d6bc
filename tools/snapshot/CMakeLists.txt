add_executable(steptime-snapshot EXCLUDE_FROM_ALL main.cpp "${PROJECT_SOURCE_DIR}/tests/random_cases.cpp")
target_link_libraries(steptime-snapshot PRIVATE steptime_frameworks)
target_compile_definitions(steptime-snapshot PRIVATE STEPTIME_ROOT="${PROJECT_SOURCE_DIR}")
