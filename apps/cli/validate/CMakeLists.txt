file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/session\\.cpp$")
add_library(steptime_validate_front OBJECT ${sources})
steptime_compile_by_folder(steptime_validate_front)
target_link_libraries(steptime_validate_front PUBLIC steptime_console steptime_runner PRIVATE CLI11::CLI11)

# Only session.cpp knows which transports there are.
add_executable(steptime-validate session.cpp)
target_link_libraries(steptime-validate PRIVATE steptime_validate_front steptime_gpu_transport $<TARGET_NAME_IF_EXISTS:steptime_mpi>)
install(TARGETS steptime-validate OPTIONAL)

add_executable(steptime-validate-without-mpi EXCLUDE_FROM_ALL session.cpp)
target_link_libraries(steptime-validate-without-mpi PRIVATE steptime_validate_front steptime_gpu_transport)
set_target_properties(steptime-validate-without-mpi PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
