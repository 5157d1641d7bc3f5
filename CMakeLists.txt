cmake_minimum_required(VERSION 3.20)
project(infiniband_exporter VERSION 1.0.0 LANGUAGES C CXX
  DESCRIPTION "Prometheus exporter for InfiniBand and RoCE fabrics")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
option(BUILD_TESTING "Build the unit tests" OFF)
option(FUZZ "Build the libFuzzer targets; needs clang" OFF)
option(MERGE_SOURCES "Compile several files of a module as one, which halves a whole build" ON)
set(MERGED_FILES 0 CACHE STRING "How many files are merged. 0 is all of a module; 9 is quicker after a small edit")
set(SANITIZE "" CACHE STRING "Value of -fsanitize, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Werror -fstack-protector-strong "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
add_link_options(-Wl,--as-needed,-z,relro,-z,now)
if(MERGE_SOURCES AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>) # GCC takes a merged file for a header.
  # Collecting its garbage less often saves GCC a fifth of its time.
  add_compile_options(--param=ggc-min-heapsize=786432)
endif()
if(SANITIZE)
  add_compile_options(-fsanitize=${SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # The sanitizers define crypt_r to watch it, and libcrypt would then seem unneeded.
  add_link_options(-fsanitize=${SANITIZE} -Wl,--no-as-needed)
endif()

find_package(Threads REQUIRED)
if(PORTABLE_ROOT)
  include(cmake/Portable.cmake)
else()
  include(cmake/Libraries.cmake)
endif()
# Where scripts/setup puts what is used uninstalled.
if(DEFINED ENV{XDG_CACHE_HOME})
  set(cache_home "$ENV{XDG_CACHE_HOME}")
else()
  set(cache_home "$ENV{HOME}/.cache")
endif()
include(cmake/CivetWeb.cmake)

if(NOT REVISION)
  execute_process(COMMAND git rev-parse --short=12 HEAD WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    OUTPUT_VARIABLE REVISION OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET RESULT_VARIABLE git_failed)
  if(git_failed)
    set(REVISION unknown)
  endif()
endif()
configure_file(cmake/version.h.in generated/infiniband_exporter/version.h)

include(cmake/EmbedPage.cmake)

# Each module may use only those above it. docs/architecture.md says what they hold.
include(cmake/Module.cmake)
module(base PUBLIC fmt::fmt tl::expected Threads::Threads PRIVATE spdlog::spdlog utf8cpp)
module(metrics USES base PRIVATE PkgConfig::libisal PkgConfig::zlib)
module(model USES base)
module(mad USES model PUBLIC PkgConfig::mad)
module(formats USES model PUBLIC nlohmann_json::nlohmann_json PRIVATE ${CSV_LIBRARY} yaml-cpp PkgConfig::libcbor)
module(sources/host USES formats PUBLIC PkgConfig::libmnl PRIVATE PkgConfig::libibverbs)
module(sources/discovery COLD USES mad formats sources/host PRIVATE PkgConfig::libibnetdisc)
module(sources/counters USES mad)
module(sources/registers USES sources/counters formats)
module(sources/routes USES mad)
module(sources/slurm COLD USES formats)
module(sources/tools COLD USES sources/discovery sources/counters)
module(probe COLD USES sources/host PRIVATE PkgConfig::librdmacm PkgConfig::libibverbs)
module(state USES formats PRIVATE SQLiteCpp SQLite::SQLite3 PkgConfig::libisal)
module(analysis USES state)
module(collectors SOURCES "collectors/*.cpp" USES analysis metrics)
module(api USES analysis metrics)
module(web USES metrics formats PRIVATE civetweb OpenSSL::SSL yaml-cpp PkgConfig::libcrypt PkgConfig::prometheus-cpp-core)
module(app COLD USES collectors api web probe sources/tools sources/registers sources/routes sources/slurm)
module(commands COLD USES app PRIVATE CLI11::CLI11 PkgConfig::cpp-httplib OpenSSL::SSL)



add_executable(infiniband_exporter src/main.cpp)
target_precompile_headers(infiniband_exporter REUSE_FROM common_headers)
target_link_libraries(infiniband_exporter PRIVATE ibx_commands)

include(cmake/Install.cmake)

# The simulator's optics, for the demonstration and the tests.
add_library(registers MODULE EXCLUDE_FROM_ALL test/rig/registers.c)
set_target_properties(registers PROPERTIES LIBRARY_OUTPUT_DIRECTORY test)
target_link_libraries(registers PRIVATE ibumad)
add_library(ethernet MODULE EXCLUDE_FROM_ALL test/rig/ethernet.c)
set_target_properties(ethernet PROPERTIES LIBRARY_OUTPUT_DIRECTORY test)
target_link_libraries(ethernet PRIVATE PkgConfig::libmnl)

if(FUZZ)
  add_executable(fuzz test/fuzz/main.cpp test/fuzz/targets.cpp test/rig/fake_fabric.cpp)
  target_include_directories(fuzz PRIVATE test)
  target_link_libraries(fuzz PRIVATE ibx_commands -fsanitize=fuzzer)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(test)
endif()
