steptime_library(measurements USES steptime_sim PRIVATE ZLIB::ZLIB)
