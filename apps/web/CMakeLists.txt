steptime_library(web COLD USES steptime_lessons steptime_plan_reports)
set_target_properties(steptime_web PROPERTIES EXCLUDE_FROM_ALL ON)

# Natively this target is only for the linter.
add_executable(simulator EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(simulator PRIVATE steptime_web)
if(EMSCRIPTEN)
  # conda-forge's Binaryen is too old for a link at -O2.
  target_link_options(simulator PRIVATE -O1 -g0 --no-entry -sMODULARIZE -sEXPORT_NAME=createSimulator -sENVIRONMENT=worker
                      -sDYNAMIC_EXECUTION=0 -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=8MB -sINITIAL_MEMORY=64MB
                      -sEXPORTED_FUNCTIONS=_steptime_serve,_malloc,_free
                      -sEXPORTED_RUNTIME_METHODS=HEAPU8,UTF8ToString,stringToNewUTF8
                      "SHELL:--js-library ${CMAKE_CURRENT_SOURCE_DIR}/progress.js")
endif()
