steptime_library(measurements USES steptime_frameworks PRIVATE Boost::headers)
