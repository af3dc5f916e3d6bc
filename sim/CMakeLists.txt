steptime_library(sim USES steptime_models steptime_topologies PRIVATE Boost::headers PRESETS sim_presets)
