find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS module.cpp)
set_target_properties(nanobind-static PROPERTIES COMPILE_OPTIONS "-fno-strict-aliasing;-w" EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(_core PRIVATE steptime_cli)
install(TARGETS _core LIBRARY DESTINATION steptime COMPONENT python EXCLUDE_FROM_ALL)

# With build/python on PYTHONPATH, the package works without being installed.
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/steptime")
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" steptime/*.py)
foreach(module IN LISTS modules)
  configure_file("${module}" "${module}" COPYONLY)
endforeach()
