steptime_library(report USES steptime_fit)
