steptime_library(console USES steptime_core)
