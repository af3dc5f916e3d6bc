steptime_library(topology_importers COLD USES steptime_topologies PRIVATE Boost::headers pugixml::pugixml)
