steptime_plugins(lists algorithm_plugins FOLDER collectives/algorithms HEADER sim/collectives/algorithms.hpp
                 TYPE AlgorithmSource SYMBOL *_algorithm)
steptime_plugins(lists parameter_supplies FOLDER training/parameter_supplies HEADER sim/training/parameter_supply.hpp
                 TYPE SupplyMaker SYMBOL make_*)
steptime_plugins(lists gradient_reductions FOLDER training/gradient_reductions HEADER sim/training/gradient_reduction.hpp
                 TYPE ReductionMaker SYMBOL make_*)
steptime_plugins(lists pipeline_schedules FOLDER training/pipeline_schedules HEADER sim/training/pipeline_schedule.hpp
                 TYPE ScheduleMaker SYMBOL make_*)
steptime_library(sim USES steptime_models steptime_topologies PRIVATE Boost::headers SOURCES ${lists} PRESETS sim_presets)
