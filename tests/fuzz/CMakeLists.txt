add_executable(steptime-fuzz main.cpp readers.cpp)
target_link_libraries(steptime-fuzz PRIVATE steptime_cli)
target_link_options(steptime-fuzz PRIVATE -fsanitize=fuzzer)
