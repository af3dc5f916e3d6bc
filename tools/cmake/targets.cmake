# The libraries' headers that most files read are compiled once. A target that reuses them must have the same flags.
file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(steptime_precompiled OBJECT "${PROJECT_BINARY_DIR}/precompiled.cpp")
target_link_libraries(steptime_precompiled PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_precompile_headers(steptime_precompiled PRIVATE <algorithm> <cmath> <filesystem> <functional> <map> <numeric>
                          <optional> <set> <span> <sstream> <variant> <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>)

# Compiles each folder of a target as one unit, so that templates are instantiated once per folder and not once per file.
# Files of one folder therefore need different private names.
function(steptime_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${STEPTIME_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "(^|/)main\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE inside)
    set(group own)
    if(inside MATCHES "^([a-z_]+)/")
      set(group ${CMAKE_MATCH_1})
    endif()
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Writes a source file whose function NAME returns presets/ and the further files given, and sets `result` to its path.
function(steptime_presets result name)
  file(GLOB_RECURSE presets CONFIGURE_DEPENDS presets/*.json)
  list(SORT presets COMPARE NATURAL)
  list(APPEND presets ${ARGN})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME space)
  set(script "${PROJECT_SOURCE_DIR}/tools/cmake/embed_presets.cmake")
  set(embedded "${CMAKE_CURRENT_BINARY_DIR}/embedded_presets.cpp")
  add_custom_command(
    OUTPUT "${embedded}"
    COMMAND "${CMAKE_COMMAND}" "-DFILES=${presets}" "-DNAME=${name}" "-DSPACE=${space}" "-DOUTPUT=${embedded}" -P "${script}"
    DEPENDS ${presets} "${script}"
    VERBATIM)
  set(${result} "${embedded}" PARENT_SCOPE)
endfunction()

# Writes a source file whose function NAME lists the files of FOLDER as Plugins, and appends its path to `result`. Each file
# defines a function of the TYPE that HEADER declares, which is named as SYMBOL is with the file's stem for its *.
function(steptime_plugins result name)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "FOLDER;HEADER;TYPE;SYMBOL" "")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME space)
  file(GLOB files CONFIGURE_DEPENDS "${ARG_FOLDER}/*.cpp")
  foreach(file IN LISTS files)
    cmake_path(GET file STEM stem)
    string(REPLACE "*" ${stem} symbol ${ARG_SYMBOL})
    string(REPLACE "_" "-" spelling ${stem})
    string(APPEND declarations "${ARG_TYPE} ${symbol};  // NOLINT\n")
    string(APPEND entries "{\"${spelling}\", ${symbol}}, ")
  endforeach()
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "#include \"${ARG_HEADER}\"
namespace steptime::${space} {
${declarations}Plugins<${ARG_TYPE}> ${name}() { return {${entries}}; }
}
")
  set(${result} ${${result}} "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp" PARENT_SCOPE)
endfunction()

# steptime_library(NAME [COLD] [ONE_UNIT] [USES targets...] [PRIVATE targets...] [SOURCES files...] [PRESETS function] [EMBEDS files...])
# Makes steptime_NAME from SOURCES and those under the current folder, but for subfolders that have a CMakeLists.txt of
# their own. PRESETS compiles presets/ in, and the EMBEDS, behind that function. ONE_UNIT compiles the subfolders together.
# COLD is for code that runs once for an answer: it gets -O1, which compiles in two thirds of the time. For the
# browser it is made small.
function(steptime_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "COLD;ONE_UNIT" "PRESETS" "USES;PRIVATE;SOURCES;EMBEDS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  file(GLOB separate_lists */CMakeLists.txt)
  foreach(separate_list IN LISTS separate_lists)
    cmake_path(GET separate_list PARENT_PATH folder)
    file(GLOB_RECURSE separate "${folder}/*.cpp")
    list(REMOVE_ITEM sources ${separate})
  endforeach()
  list(APPEND sources ${ARG_SOURCES})

  set(target steptime_${name})
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${target} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
  if(ARG_COLD AND EMSCRIPTEN)
    target_compile_options(${target} PRIVATE -Oz)
  else()
    target_precompile_headers(${target} REUSE_FROM steptime_precompiled)
  endif()
  if(ARG_COLD)
    target_compile_options(${target} PRIVATE $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-O1>)
  endif()
  if(ARG_ONE_UNIT)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${STEPTIME_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  else()
    steptime_compile_by_folder(${target})
  endif()
  if(ARG_PRESETS)
    steptime_presets(embedded ${ARG_PRESETS} ${ARG_EMBEDS})
    add_library(steptime_${name}_presets OBJECT "${embedded}")
    target_include_directories(steptime_${name}_presets PRIVATE "${PROJECT_SOURCE_DIR}")
    set_target_properties(steptime_${name}_presets PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:steptime_${name}_presets>)
  endif()
endfunction()

