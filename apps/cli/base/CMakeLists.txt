steptime_library(cli_base COLD USES steptime_console steptime_report PRIVATE CLI11::CLI11)

add_executable(steptime-run EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(steptime-run PRIVATE steptime_cli_base)
