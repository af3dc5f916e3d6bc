steptime_library(runner USES steptime_sim)
