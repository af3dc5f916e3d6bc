find_package(Catch2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(steptime-tests ${sources})
target_link_libraries(steptime-tests PRIVATE steptime_cli Catch2::Catch2)
target_compile_definitions(steptime-tests PRIVATE STEPTIME_ROOT="${PROJECT_SOURCE_DIR}"
                                                  STEPTIME_CATCH_VERSION=${Catch2_VERSION_MAJOR})
# Optimising the tests would cost more time than it saves.
target_compile_options(steptime-tests PRIVATE -O0)

foreach(tag IN ITEMS core models topologies collectives network agreement training analysis scenario cli docs)
  add_test(NAME ${tag} COMMAND steptime-tests "[${tag}]")
endforeach()
