steptime_library(frameworks COLD USES steptime_sim PRIVATE Boost::headers PRESETS framework_presets)
# toml++ is used as headers alone, so that the programs need no further library to run.
target_include_directories(steptime_frameworks SYSTEM PRIVATE
                           $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
