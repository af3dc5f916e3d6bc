steptime_library(topologies USES steptime_core PRIVATE Boost::headers pugixml::pugixml PRESETS topology_presets)
