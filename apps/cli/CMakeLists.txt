add_subdirectory(common)
if(STEPTIME_VALIDATE)
  add_subdirectory(validate)
endif()

steptime_library(cli USES steptime_console steptime_lessons PRIVATE CLI11::CLI11)

add_executable(steptime main.cpp)
target_link_libraries(steptime PRIVATE steptime_cli)
install(TARGETS steptime)
