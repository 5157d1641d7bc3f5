# The same targets as Libraries.cmake, for scripts/release. PORTABLE_ROOT holds Debian's packages for the target,
# unpacked. The C++ libraries are compiled from Debian's source, since its binaries need its own glibc.
set(sources "${PORTABLE_SOURCES}")
set(triplet "${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")
include_directories(SYSTEM "${PORTABLE_ROOT}/usr/include" "${PORTABLE_ROOT}/usr/include/${triplet}")
add_compile_definitions(SPDLOG_FMT_EXTERNAL CPPHTTPLIB_OPENSSL_SUPPORT)
add_compile_options(-Wno-array-bounds -Wno-stringop-overflow $<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>) # GCC 14 errs on these.
add_link_options(-static-libstdc++ -static-libgcc -Wl,--allow-shlib-undefined,--exclude-libs,ALL)
link_directories("${PORTABLE_ROOT}/usr/lib/${triplet}")

function(prebuilt name)
  add_library(${name} INTERFACE IMPORTED)
  target_link_libraries(${name} INTERFACE ${ARGN})
endfunction()

function(compiled name pattern)
  file(GLOB_RECURSE files "${sources}/${pattern}")
  add_library(${name} STATIC ${files})
  target_compile_options(${name} PRIVATE -w -include cstdint)
endfunction()

foreach(headers_only CLI11::CLI11 nlohmann_json::nlohmann_json tl::expected utf8cpp spdlog::spdlog PkgConfig::cpp-httplib)
  prebuilt(${headers_only})
endforeach()
# Debian's copy of this header lacks the code.
include_directories(BEFORE SYSTEM "${sources}/cpp-httplib")

compiled(fmt "fmtlib/src/format.cc")
prebuilt(fmt::fmt fmt)
compiled(yaml-cpp "yaml-cpp/src/*.cpp")
compiled(SQLiteCpp "sqlitecpp/src/*.cpp")
compiled(prometheus "prometheus-cpp/core/src/*.cc")
target_include_directories(prometheus PRIVATE "${sources}/prometheus-cpp/core/src")
prebuilt(PkgConfig::prometheus-cpp-core prometheus)

prebuilt(OpenSSL::SSL -l:libssl.a -l:libcrypto.a dl Threads::Threads)
prebuilt(SQLite::SQLite3 -l:libsqlite3.a dl m Threads::Threads)
add_library(arc4random STATIC packaging/arc4random.c)
prebuilt(PkgConfig::libcrypt -l:libcrypt.a arc4random)
prebuilt(PkgConfig::mad -l:libibmad.a -l:libibumad.so.3)
prebuilt(PkgConfig::libibnetdisc -l:libibnetdisc.a PkgConfig::mad)
prebuilt(PkgConfig::libibverbs -l:libibverbs.so.1)
prebuilt(PkgConfig::librdmacm -l:librdmacm.so.1)
prebuilt(PkgConfig::libmnl -l:libmnl.so.0)
prebuilt(PkgConfig::libisal -l:libisal.so.2)
prebuilt(PkgConfig::zlib -l:libz.a)
prebuilt(PkgConfig::libcbor -l:libcbor.so.0.8)
set(CSV_LIBRARY -l:libcsv.a)
