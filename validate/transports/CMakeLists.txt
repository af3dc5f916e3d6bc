# Each transport is built where its libraries are found. NCCL_ROOT, CUDAToolkit_ROOT and MPI_HOME point at a site's own.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  add_library(steptime_mpi STATIC mpi.cpp)
  target_link_libraries(steptime_mpi PUBLIC steptime_runner PRIVATE MPI::MPI_CXX)
  target_compile_definitions(steptime_mpi INTERFACE STEPTIME_HAS_MPI)
endif()

add_library(steptime_gpu_transport INTERFACE)
find_package(CUDAToolkit 11.5 QUIET)
set(nccl_homes ${NCCL_ROOT} $ENV{NCCL_ROOT} $ENV{NCCL_HOME} ${CUDAToolkit_LIBRARY_ROOT} ${CUDAToolkit_BIN_DIR}/..)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${nccl_homes} PATH_SUFFIXES include)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${nccl_homes} PATH_SUFFIXES lib lib64)
if(NOT (CUDAToolkit_FOUND AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY))
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}" CACHE FILEPATH "")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS} AND CMAKE_VERSION VERSION_GREATER_EQUAL 3.23)
  set(CMAKE_CUDA_ARCHITECTURES all-major CACHE STRING "")
endif()
enable_language(CUDA)

add_library(steptime_cuda_headers INTERFACE)
target_include_directories(steptime_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} "${NCCL_INCLUDE_DIR}")

# The tests link this against a double in place of the libraries.
add_library(steptime_nccl STATIC cuda_processor.cpp nccl.cpp)
target_link_libraries(steptime_nccl PUBLIC steptime_runner PRIVATE steptime_cuda_headers)

add_library(steptime_kernels STATIC kernels.cu)
set_target_properties(steptime_kernels PROPERTIES COMPILE_OPTIONS "" CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY None)
target_include_directories(steptime_kernels PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(steptime_kernels PRIVATE CUDA::cudart_static CUDA::cublas "${NCCL_LIBRARY}")

target_link_libraries(steptime_gpu_transport INTERFACE steptime_nccl steptime_kernels)
target_compile_definitions(steptime_gpu_transport INTERFACE STEPTIME_HAS_NCCL)
