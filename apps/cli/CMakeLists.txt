add_subdirectory(common)
add_subdirectory(base)
if(STEPTIME_VALIDATE)
  add_subdirectory(validate)
endif()

steptime_library(cli COLD USES steptime_cli_base steptime_lessons steptime_catalog_reports steptime_measurement_reports
                 steptime_plan_reports steptime_topology_importers PRIVATE CLI11::CLI11)

add_executable(steptime main.cpp)
target_link_libraries(steptime PRIVATE steptime_cli)
install(TARGETS steptime)
