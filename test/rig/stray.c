/* Preloaded into OpenSM. ibsim gives it the vendor MADs that are meant for its adapter's firmware, and libumad2sim
 * crashes on a class without an agent. So this registers an agent for that class, and drops what it receives. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/umad.h>

enum { CLASS_VENDOR = 0x0a, MASK_WORDS = 16 / sizeof(long) };

int umad_register(int port, int class, int version, uint8_t rmpp, long methods[MASK_WORDS]) {
  static int has_vendor_agent;
  int (*real)(int, int, int, uint8_t, long*) = dlsym(RTLD_NEXT, "umad_register");
  const int agent = real(port, class, version, rmpp, methods);
  if (!has_vendor_agent) {
    long all_methods[MASK_WORDS] = {-1};
    has_vendor_agent = 1;
    real(port, CLASS_VENDOR, 1, 0, all_methods);
  }
  return agent;
}

int umad_recv(int port, void* umad, int* length, int timeout_ms) {
  int (*real)(int, void*, int*, int) = dlsym(RTLD_NEXT, "umad_recv");
  const int room = *length;
  for (;;) {
    const int agent = real(port, umad, length, timeout_ms);
    if (agent < 0 || ((unsigned char*)umad_get_mad(umad))[1] != CLASS_VENDOR) return agent;
    *length = room;
  }
}
