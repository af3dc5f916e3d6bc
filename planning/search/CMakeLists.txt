steptime_library(search USES steptime_planning)
