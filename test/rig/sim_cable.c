/* Carries MADs between the guest's adapter (guest/sim_hca.c) and ibsim. Run it with libumad2sim.so preloaded. */
#include <endian.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "guest/sim_hca.h"

enum { CLASS_SMP = 0x01, CLASS_SA = 0x03, CLASS_PERF = 0x04, CLASS_SMP_DIRECT = 0x81 };
enum { CLASS = 1, HOP_POINTER = 6, TRANSACTION = 8, MAD_SIZE = 256, CLASSES = 256 };

static int adapter, simulator, agents[CLASSES];

/* The simulator overwrites the upper half of a transaction id, by which the kernel finds the sender. So the id stays
   here, and its last two bytes travel as a ticket. */
enum { ID_SIZE = 8, TICKET = TRANSACTION + 6 };
static unsigned char ids[1 << 16][ID_SIZE];

static void* carry_replies(void* umad) {
  for (;;) {
    int length = MAD_SIZE;
    /* ibsim reports a lost MAD at once. A fabric says nothing, and leaves it to the kernel's timer. */
    if (umad_recv(simulator, umad, &length, -1) < 0 || umad_status(umad) != 0) continue;
    struct sim_hca_frame frame = {.lid = be16toh(umad_get_mad_addr(umad)->lid)};
    memcpy(frame.mad, umad_get_mad(umad), length);
    unsigned short ticket = 0;
    memcpy(&ticket, frame.mad + TICKET, sizeof ticket);
    memcpy(frame.mad + TRANSACTION, ids[ticket], ID_SIZE);
    if (frame.mad[CLASS] == CLASS_SMP_DIRECT) frame.mad[HOP_POINTER] = 1; /* As the last switch leaves it. */
    if (write(adapter, &frame, sizeof frame) < 0) _exit(1);
  }
}

int main(void) {
  simulator = umad_open_port(NULL, 0);
  if (simulator < 0) return 1;
  for (int code = 0; code < CLASSES; code++) agents[code] = -1;
  const int classes[] = {CLASS_SMP, CLASS_SA, CLASS_PERF, CLASS_SMP_DIRECT};
  for (int index = 0; index < 4; index++) agents[classes[index]] = umad_register(simulator, classes[index], 1, 0, NULL);
  adapter = open("/dev/sim_hca", O_RDWR);
  pthread_t thread;
  pthread_create(&thread, NULL, carry_replies, umad_alloc(1, umad_size() + MAD_SIZE));

  void* umad = umad_alloc(1, umad_size() + MAD_SIZE);
  struct sim_hca_frame frame;
  for (unsigned short ticket = 0; read(adapter, &frame, sizeof frame) == sizeof frame; ticket++) {
    memcpy(ids[ticket], frame.mad + TRANSACTION, ID_SIZE);
    memcpy(frame.mad + TICKET, &ticket, sizeof ticket);
    const int code = frame.mad[CLASS];
    if (code == CLASS_SMP_DIRECT) frame.mad[HOP_POINTER] = 0;
    memcpy(umad_get_mad(umad), frame.mad, MAD_SIZE);
    umad_set_addr(umad, frame.lid, code != CLASS_SMP && code != CLASS_SMP_DIRECT, 0, 0);
    /* Of Mellanox's vendor classes ibsim knows none. */
    if (agents[code] >= 0) umad_send(simulator, agents[code], umad, MAD_SIZE, 1000, 0);
  }
  return 1;
}
