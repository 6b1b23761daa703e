cmake_minimum_required(VERSION 3.18)
project(seqtool LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS kernels/cpu/*.cpp)
nanobind_add_module(_native NOMINSIZE ${cpu_sources})
target_include_directories(_native PRIVATE kernels)
target_compile_features(_native PRIVATE cxx_std_17)
# No fused multiply-add, so that the CPU rounds as the GPU does. Cells are moved as bytes, whatever their type.
target_compile_options(_native PRIVATE -Wall -Wextra -ffp-contract=off -fno-strict-aliasing)
# Nothing reads errno or the floating-point flags, and keeping them would stop vectorisation. No value changes.
set_source_files_properties(kernels/cpu/formula.cpp kernels/cpu/folds.cpp kernels/cpu/end_sums.cpp PROPERTIES COMPILE_OPTIONS
  "-fno-math-errno;-fno-trapping-math;$<$<CXX_COMPILER_ID:GNU>:--param=vect-epilogues-nomask=0;-fno-thread-jumps>")

install(TARGETS _native LIBRARY DESTINATION seqtool)
# NVRTC compiles these on the user's machine.
install(DIRECTORY kernels/common kernels/cuda DESTINATION seqtool/kernels)
