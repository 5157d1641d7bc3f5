cmake_minimum_required(VERSION 3.20)
project(infiniband_exporter VERSION 1.0.0 LANGUAGES C CXX
  DESCRIPTION "Prometheus exporter for InfiniBand and RoCE fabrics")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
option(BUILD_TESTING "Build the unit tests" OFF)
option(FUZZ "Build the libFuzzer targets; needs clang" OFF)
set(SANITIZE "" CACHE STRING "Value of -fsanitize, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Werror -fstack-protector-strong "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
add_link_options(-Wl,--as-needed,-z,relro,-z,now)
if(SANITIZE)
  add_compile_options(-fsanitize=${SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(spdlog REQUIRED)
find_package(tl-expected REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(system REQUIRED IMPORTED_TARGET libibumad libibmad libibnetdisc libibverbs libmnl libisal libcrypt prometheus-cpp-core)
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

file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp collectors/*.cpp)
add_library(exporter STATIC ${sources})
target_include_directories(exporter PUBLIC include "${PROJECT_BINARY_DIR}/generated")
target_precompile_headers(exporter PRIVATE <algorithm> <chrono> <functional> <map> <memory> <mutex> <optional> <set>
  <span> <thread> <vector> <fmt/format.h> <tl/expected.hpp>)
target_link_libraries(exporter
  PUBLIC fmt::fmt tl::expected Threads::Threads PkgConfig::system
  PRIVATE civetweb CLI11::CLI11 nlohmann_json::nlohmann_json OpenSSL::SSL spdlog::spdlog yaml-cpp)

add_executable(infiniband_exporter src/main.cpp)
target_link_libraries(infiniband_exporter PRIVATE exporter)

include(cmake/Install.cmake)

if(FUZZ)
  add_executable(fuzz test/fuzz/fuzz.cpp test/rig/fake_fabric.cpp)
  target_include_directories(fuzz PRIVATE test)
  target_link_libraries(fuzz PRIVATE exporter -fsanitize=fuzzer)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(test)
endif()
