find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_library(fake_fabric STATIC rig/fake_fabric.cpp)
target_include_directories(fake_fabric PUBLIC .)
target_link_libraries(fake_fabric PUBLIC ibx_commands)

file(GLOB simulation_sources CONFIGURE_DEPENDS simulation/*.cpp)
list(FILTER simulation_sources EXCLUDE REGEX "(main|_test)\\.cpp$")
add_library(simulated_cluster STATIC ${simulation_sources})
set_target_properties(simulated_cluster PROPERTIES UNITY_BUILD ${MERGE_SOURCES})
target_include_directories(simulated_cluster PUBLIC .)
target_link_libraries(simulated_cluster PUBLIC ibx_commands PRIVATE SQLiteCpp SQLite::SQLite3)

file(GLOB unit_sources CONFIGURE_DEPENDS */*_test.cpp)
add_executable(unit_tests ${unit_sources} fuzz/targets.cpp)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ${MERGE_SOURCES} UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(unit_tests PRIVATE TEST_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(unit_tests PRIVATE -O0) # They compile several times faster, and run for a moment.
target_link_libraries(unit_tests PRIVATE fake_fabric simulated_cluster GTest::gmock_main rapidcheck PkgConfig::prometheus-cpp-core PkgConfig::zlib)
add_test(NAME unit_tests COMMAND unit_tests --gtest_brief=1)

add_executable(simulation simulation/main.cpp)
target_link_libraries(simulation PRIVATE simulated_cluster)
add_test(NAME simulation COMMAND simulation)

if(NOT SANITIZE)
  add_library(wire MODULE rig/wire.c rig/reattach.c)
  add_executable(madfloor rig/madfloor.c)
  add_executable(sim_cable rig/sim_cable.c)
  target_link_libraries(wire PRIVATE ibumad)
  add_dependencies(wire registers ethernet)
  target_link_libraries(madfloor PRIVATE ibumad)
  target_link_libraries(sim_cable PRIVATE ibumad)

  add_executable(operations EXCLUDE_FROM_ALL bench/operations.cpp)
  target_link_libraries(operations PRIVATE fake_fabric)
endif()
