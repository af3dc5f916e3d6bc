steptime_library(fit USES steptime_measurements PRIVATE Eigen3::Eigen)
