steptime_library(planning USES steptime_frameworks)
add_subdirectory(search)
