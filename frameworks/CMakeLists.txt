steptime_library(frameworks COLD USES steptime_sim PRESETS framework_presets)
