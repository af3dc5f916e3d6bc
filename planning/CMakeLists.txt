steptime_library(planning USES steptime_sim)
