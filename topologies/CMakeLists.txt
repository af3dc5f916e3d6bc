steptime_library(topologies USES steptime_core PRIVATE Boost::headers PRESETS topology_presets)
add_subdirectory(importers)
