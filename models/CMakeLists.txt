steptime_library(models ONE_UNIT USES steptime_core PRESETS model_presets)
