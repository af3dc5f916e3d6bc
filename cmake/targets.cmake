# Compiles each folder of a target as one unit, so that the heavy headers are read once for it and not once a file.
function(steptime_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${STEPTIME_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/(main|embedded_[a-z]+)\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${group}")
  endforeach()
endfunction()

# steptime_library(NAME [USES targets...] [PRIVATE targets...] [PRESETS function] [EMBEDS files...])
# Makes steptime_NAME from the sources under the current folder, but for subfolders that were added as targets of their
# own. PRESETS compiles presets/ in, and the EMBEDS, behind that function.
function(steptime_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "PRESETS" "USES;PRIVATE;EMBEDS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  get_directory_property(separate_folders SUBDIRECTORIES)
  foreach(folder IN LISTS separate_folders)
    file(GLOB_RECURSE separate "${folder}/*.cpp")
    list(REMOVE_ITEM sources ${separate})
  endforeach()
  if(ARG_PRESETS)
    file(GLOB_RECURSE presets CONFIGURE_DEPENDS presets/*.json)
    list(SORT presets COMPARE NATURAL)
    list(APPEND presets ${ARG_EMBEDS})
    set(script "${PROJECT_SOURCE_DIR}/cmake/embed_presets.cmake")
    set(embedded "${CMAKE_CURRENT_BINARY_DIR}/embedded_presets.cpp")
    add_custom_command(
      OUTPUT "${embedded}"
      COMMAND "${CMAKE_COMMAND}" "-DFILES=${presets}" "-DNAME=${ARG_PRESETS}"
              "-DOUTPUT=${embedded}" -P "${script}"
      DEPENDS ${presets} "${script}"
      VERBATIM)
    list(APPEND sources "${embedded}")
  endif()
  add_library(steptime_${name} STATIC ${sources})
  steptime_compile_by_folder(steptime_${name})
  target_include_directories(steptime_${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_link_libraries(steptime_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
endfunction()
