# A shared library, so that its users need none of our dependencies' headers.
include(CMakePackageConfigHelpers)

add_library(steptime_api SHARED steptime.cpp)
add_library(steptime::steptime ALIAS steptime_api)
set_target_properties(steptime_api PROPERTIES OUTPUT_NAME steptime EXPORT_NAME steptime VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(steptime_api PRIVATE steptime_cli)
target_compile_features(steptime_api INTERFACE cxx_std_17)
target_include_directories(steptime_api PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                                               "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/steptime")
write_basic_package_version_file(steptime-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS steptime_api EXPORT steptime)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT steptime NAMESPACE steptime:: FILE steptime-config.cmake DESTINATION "${package_folder}")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/steptime-config-version.cmake" DESTINATION "${package_folder}")
