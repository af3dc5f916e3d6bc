steptime_library(fit USES steptime_measurements PRIVATE Eigen3::Eigen)
# In unoptimised builds, fmt's pragmas make GCC 12 pick intrinsics that it then cannot compile. The matrices are tiny.
target_compile_definitions(steptime_fit PRIVATE EIGEN_DONT_VECTORIZE)
