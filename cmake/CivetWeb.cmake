# Provides the target `civetweb`. Debian's binary has no IPv6 and crashes on HTTPS, so it is built from the source
# that scripts/setup fetches. Without that source the system's library is used, and TLS and IPv6 are refused.
set(CIVETWEB_SOURCE_DIR "${cache_home}/infiniband_exporter/civetweb" CACHE PATH "CivetWeb's source, 1.15 or later")

if(EXISTS "${CIVETWEB_SOURCE_DIR}/src/civetweb.c")
  add_library(civetweb STATIC "${CIVETWEB_SOURCE_DIR}/src/civetweb.c")
  target_include_directories(civetweb SYSTEM PUBLIC "${CIVETWEB_SOURCE_DIR}/include")
  target_compile_definitions(civetweb
    PRIVATE USE_IPV6 OPENSSL_API_3_0 NO_SSL_DL NO_CGI NO_FILES NO_CACHING SOCKET_TIMEOUT_QUANTUM=200
      poll=wait_for_client # See web/slow_clients.h. A fortified poll() would go round it.
    INTERFACE INFINIBAND_EXPORTER_OWN_CIVETWEB)
  # It is not ours to fix, and its stop flag is a plain int: the sanitizers stay out of it.
  target_compile_options(civetweb PRIVATE -w -U_FORTIFY_SOURCE -fno-sanitize=all "-ffile-prefix-map=${CIVETWEB_SOURCE_DIR}=civetweb")
  target_link_libraries(civetweb PRIVATE OpenSSL::SSL Threads::Threads)
else()
  message(WARNING "No CivetWeb source in ${CIVETWEB_SOURCE_DIR}: this build has no TLS and no IPv6. Run scripts/setup.")
  find_library(CIVETWEB_LIBRARY civetweb REQUIRED)
  add_library(civetweb INTERFACE)
  target_link_libraries(civetweb INTERFACE "${CIVETWEB_LIBRARY}")
endif()
