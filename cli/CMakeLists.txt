add_subdirectory(common)
if(STEPTIME_VALIDATE)
  add_subdirectory(validate)
endif()

steptime_library(cli USES steptime_console steptime_teaching PRIVATE CLI11::CLI11)
target_compile_definitions(steptime_cli PRIVATE STEPTIME_VERSION="${PROJECT_VERSION}")

add_executable(steptime main.cpp)
target_link_libraries(steptime PRIVATE steptime_cli)
install(TARGETS steptime)
