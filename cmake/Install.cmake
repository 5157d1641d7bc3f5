set(man_page "${PROJECT_BINARY_DIR}/infiniband_exporter.1")
add_custom_command(OUTPUT "${man_page}"
  COMMAND "${CMAKE_COMMAND}" "-DBINARY=$<TARGET_FILE:infiniband_exporter>" "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}"
    "-DVERSION=${PROJECT_VERSION}"
    "-DTEMPLATE=${PROJECT_SOURCE_DIR}/packaging/infiniband_exporter.1.in" "-DOUTPUT=${man_page}"
    -P "${PROJECT_SOURCE_DIR}/cmake/ManPage.cmake"
  DEPENDS infiniband_exporter packaging/infiniband_exporter.1.in cmake/ManPage.cmake VERBATIM)
add_custom_target(man_page ALL DEPENDS "${man_page}")

# Where scripts/release puts the libraries that other distributions lack. It is set at once, since CMake would keep room
# for it with empty entries, and those make the loader search the working directory.
set_target_properties(infiniband_exporter PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/infiniband_exporter")
if(NOT PORTABLE_ROOT)
  set_target_properties(infiniband_exporter PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
endif()

set(docs share/doc/infiniband-exporter)
install(TARGETS infiniband_exporter DESTINATION bin)
install(PROGRAMS health/infiniband_exporter-health health/infiniband_exporter-slurm DESTINATION bin)
install(FILES packaging/config.yml health/nhc.conf health/node-problem-detector.json DESTINATION ${docs}/examples)
install(FILES "${man_page}" DESTINATION share/man/man1)
install(FILES packaging/infiniband_exporter.bash DESTINATION share/bash-completion/completions RENAME infiniband_exporter)
install(FILES systemd/infiniband_exporter-runonce.timer DESTINATION lib/systemd/system)
install(FILES systemd/infiniband_exporter.sysusers DESTINATION lib/sysusers.d RENAME infiniband_exporter.conf)
install(FILES udev/90-infiniband-exporter.rules DESTINATION lib/udev/rules.d)
install(FILES systemd/infiniband_exporter.sysconfig systemd/sudo.conf systemd/probe.conf systemd/host-checks.conf
  DESTINATION ${docs}/examples)
install(FILES sudoers/infiniband_exporter DESTINATION ${docs}/examples RENAME sudoers)
install(FILES sudoers/infiniband_exporter-old-sudo DESTINATION ${docs}/examples RENAME sudoers-old-sudo)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION ${docs})
install(DIRECTORY docs monitoring DESTINATION ${docs} USE_SOURCE_PERMISSIONS)

# The units name the binary by its full path, and `cmake --install --prefix` chooses that only now.
install(CODE "set(source_units \"${PROJECT_SOURCE_DIR}/systemd\")")
install(CODE [[
  file(GLOB units RELATIVE "${source_units}" "${source_units}/*.service")
  foreach(unit IN LISTS units)
    file(READ "${source_units}/${unit}" text)
    string(REPLACE "=/usr/bin/" "=${CMAKE_INSTALL_PREFIX}/bin/" text "${text}")
    file(WRITE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/systemd/system/${unit}" "${text}")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/lib/systemd/system/${unit}")
  endforeach()
]])
