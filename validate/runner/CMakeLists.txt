find_package(Threads REQUIRED)
steptime_library(runner USES steptime_sim Threads::Threads)
