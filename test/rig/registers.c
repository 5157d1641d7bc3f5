/* Gives ibsim's devices access registers. Preload it before libumad2sim.so; registers.py does that.
 *
 *   REGISTER_TABLE=file  rows (struct row). The first that fits a request answers it. Read again when it is replaced
 *   REGISTER_LOG=file    each vendor MAD that is sent, after its LID and the number then in flight to that LID
 *   REGISTER_KEY=n       requests with another VS_Key get no answer
 *   REGISTER_CHIP=n      the id in the chip's memory, which only NVIDIA's tools read
 *   REGISTER_DATA=dir    stands in for /usr/share/mstflint
 *
 * A vendor MAD crosses ibsim as a NodeInfo Get to the same LID, so it fails with the link or the LID.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAD = 256, BLOCK = 220, DATA = 36, SLOTS = 4096, VENDOR = 0x0a, SMP = 0x01, GET = 0x01 };
enum { CLASS_PORT_INFO = 0x01, GENERAL_INFO = 0x17, MEMORY = 0x50, REGISTER = 0x51, MGIR = 0x9020 };
enum { NO_METHOD = 0x0c, NO_REGISTER = 0x14, BAD_INDEX = 0x1c, SILENCE = 0xffff };

struct row {
  uint64_t mask, value; /* Of the request's first eight bytes. */
  uint16_t lid, id;     /* LID 0 is every device. */
  uint32_t status;
  uint8_t body[2 * BLOCK];
};

static struct {
  int used, agent;
  uint16_t lid;
  uint8_t mad[MAD];
} waiting[SLOTS];
static uint16_t in_flight_at[1 << 16];
static int has_smp_agent;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint32_t word_at(const uint8_t* bytes) {
  return (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}
static uint64_t words_at(const uint8_t* bytes) { return (uint64_t)word_at(bytes) << 32 | word_at(bytes + 4); }
static unsigned attribute_of(const uint8_t* mad) { return mad[16] << 8 | mad[17]; }
static uint64_t setting(const char* name) { return getenv(name) ? strtoull(getenv(name), NULL, 0) : 0; }

static void put_word(uint8_t* bytes, uint32_t word) {
  word = htobe32(word);
  memcpy(bytes, &word, sizeof word);
}

/* The old table stays mapped, so that its inode is not used again. */
static const struct row* table(size_t* count) {
  static struct stat loaded;
  static const struct row* rows;
  struct stat now;
  const char* path = getenv("REGISTER_TABLE");
  if (path && stat(path, &now) == 0 && now.st_ino != loaded.st_ino) {
    const int fd = open(path, O_RDONLY);
    fstat(fd, &loaded);
    rows = mmap(NULL, loaded.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
  }
  *count = loaded.st_size / sizeof *rows;
  return rows;
}

static unsigned read_register(unsigned lid, unsigned id, size_t block, uint8_t* data) {
  unsigned status = NO_REGISTER;
  size_t count = 0;
  for (const struct row* row = table(&count); count > 0; count--, row++) {
    if (row->id != id || (row->lid && row->lid != lid)) continue;
    status = BAD_INDEX;
    if ((words_at(data) & row->mask) != row->value || block > 1) continue;
    uint8_t index[8];
    memcpy(index, data, sizeof index);
    memcpy(data, row->body + block * BLOCK, BLOCK);
    for (size_t byte = 0; byte < sizeof index && block == 0; byte++) data[byte] |= index[byte];
    return row->status;
  }
  return status;
}

/* NVIDIA's tools do not start without an id and a command mailbox that allows every register. */
static uint32_t memory_at(uint32_t address) {
  enum { ID = 0xf0014, MAILBOX = 0x300000 };
  if (address == ID) return setting("REGISTER_CHIP");
  if (address == MAILBOX) return 1 << 29;
  return address < MAILBOX && address % 0x80000 == 0 ? 1 << 24 | MAILBOX : 0;
}

static unsigned answer(unsigned lid, uint8_t* mad) {
  const uint32_t modifier = word_at(mad + 20);
  const unsigned attribute = attribute_of(mad);
  if ((attribute & 0xff) == MEMORY) {
    put_word(mad + (mad[1] == VENDOR ? 32 : 72), memory_at((modifier & 0xffff) | modifier >> 24 << 16));
    return 0;
  }
  if (mad[1] != VENDOR || mad[3] != GET) return NO_METHOD;
  if (words_at(mad + 24) != setting("REGISTER_KEY")) return SILENCE;
  if (attribute == REGISTER) return read_register(lid, modifier & 0xffff, word_at(mad + 32) >> 16, mad + DATA);
  if (attribute == CLASS_PORT_INFO) {
    mad[32] = mad[33] = 1;
    return 0;
  }
  if (attribute != GENERAL_INFO) return NO_METHOD;
  const unsigned status = read_register(lid, MGIR, 0, mad + 32);
  put_word(mad + 160, 1 << 20);
  return status;
}

int umad_register(int fd, int mad_class, int version, uint8_t rmpp, long methods[16 / sizeof(long)]) {
  int (*real_register)(int, int, int, uint8_t, long*) = dlsym(RTLD_NEXT, "umad_register");
  has_smp_agent |= mad_class == SMP;
  return real_register(fd, mad_class, version, rmpp, methods);
}

static void log_request(uint16_t lid, const uint8_t* mad) {
  if (!getenv("REGISTER_LOG")) return;
  uint16_t entry[2 + MAD / 2] = {lid, in_flight_at[lid]};
  memcpy(entry + 2, mad, MAD);
  const int fd = open(getenv("REGISTER_LOG"), O_WRONLY | O_APPEND);
  if (write(fd, entry, sizeof entry) < 0) abort();
  close(fd);
}

int umad_send(int fd, int agent, void* umad, int length, int timeout_ms, int retries) {
  static int (*real_send)(int, int, void*, int, int, int);
  if (!real_send) real_send = dlsym(RTLD_NEXT, "umad_send");
  const uint8_t* mad = umad_get_mad(umad);
  const int is_vendor_smp = mad[1] == SMP && mad[16] == 0xff && mad[17] != 0x90;
  if (mad[1] != VENDOR && !is_vendor_smp) return real_send(fd, agent, umad, length, timeout_ms, retries);
  if (!has_smp_agent) umad_register(fd, SMP, 1, 0, NULL); /* libumad2sim crashes on a reply without an agent. */

  pthread_mutex_lock(&lock);
  const unsigned slot = word_at(mad + 12) % SLOTS;
  waiting[slot].used = 1;
  waiting[slot].agent = agent;
  waiting[slot].lid = be16toh(umad_get_mad_addr(umad)->lid);
  memcpy(waiting[slot].mad, mad, MAD);
  in_flight_at[waiting[slot].lid]++;
  log_request(waiting[slot].lid, mad);
  pthread_mutex_unlock(&lock);

  uint64_t carrier[64] = {0};
  memcpy(carrier, umad, umad_size() + 16);
  uint8_t* smp = umad_get_mad(carrier);
  smp[1] = SMP;
  smp[3] = GET;
  smp[17] = 0x11;
  umad_get_mad_addr(carrier)->qpn = 0;
  return real_send(fd, agent, carrier, MAD, timeout_ms, retries);
}

int umad_recv(int fd, void* umad, int* length, int timeout_ms) {
  static int (*real_recv)(int, void*, int*, int);
  if (!real_recv) real_recv = dlsym(RTLD_NEXT, "umad_recv");
  uint8_t* mad = umad_get_mad(umad);
  mad[1] = 0;
  int agent = real_recv(fd, umad, length, timeout_ms);
  pthread_mutex_lock(&lock);
  const unsigned slot = word_at(mad + 12) % SLOTS;
  if (mad[1] == SMP && waiting[slot].used && word_at(mad + 12) == word_at(waiting[slot].mad + 12)) {
    waiting[slot].used = 0;
    in_flight_at[waiting[slot].lid]--;
    memcpy(mad, waiting[slot].mad, MAD);
    const unsigned status = umad_status(umad) ? SILENCE : answer(waiting[slot].lid, mad);
    if (status == SILENCE) ((ib_user_mad_t*)umad)->status = ETIMEDOUT;
    mad[3] = 0x81;
    mad[5] = status;
    agent = waiting[slot].agent;
    ((ib_user_mad_t*)umad)->agent_id = agent;
  }
  pthread_mutex_unlock(&lock);
  return agent;
}

static FILE* open_data(const char* function, const char* path, const char* mode) {
  static const char installed[] = "/usr/share/mstflint/";
  FILE* (*real_open)(const char*, const char*) = dlsym(RTLD_NEXT, function);
  char moved[4096];
  if (!getenv("REGISTER_DATA") || strncmp(path, installed, strlen(installed)) != 0) return real_open(path, mode);
  snprintf(moved, sizeof moved, "%s/%s", getenv("REGISTER_DATA"), path + strlen(installed));
  return real_open(moved, mode);
}

FILE* fopen(const char* filename, const char* modes) { return open_data("fopen", filename, modes); }
FILE* fopen64(const char* filename, const char* modes) { return open_data("fopen64", filename, modes); }
