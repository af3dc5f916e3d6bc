steptime_library(models USES steptime_core PRESETS model_presets)
