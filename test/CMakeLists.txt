find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS */*_test.cpp)
add_executable(unit_tests ${unit_sources} rig/fake_fabric.cpp)
target_include_directories(unit_tests PRIVATE .)
target_compile_options(unit_tests PRIVATE -O0) # They compile several times faster, and run for a moment.
target_compile_definitions(unit_tests PRIVATE SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
target_precompile_headers(unit_tests PRIVATE <gmock/gmock.h> <gtest/gtest.h> <fmt/core.h> <tl/expected.hpp> <chrono>)
target_link_libraries(unit_tests PRIVATE exporter GTest::gmock_main rapidcheck)
add_test(NAME unit_tests COMMAND unit_tests --gtest_brief=1)

if(NOT SANITIZE)
  add_library(wire MODULE rig/wire.c)
  add_executable(madfloor rig/madfloor.c)
  target_link_libraries(wire PRIVATE ibumad)
  target_link_libraries(madfloor PRIVATE ibumad)
endif()
