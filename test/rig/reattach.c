/* libumad2sim attaches to ibsim once in a process's life. With this, opening a port attaches again if the simulator
 * has gone, as opening a real umad device works again after its driver was reloaded. Part of libwire.so.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The start of ibsim's struct sim_client. */
struct client {
  int id, in_fd, out_fd, control_fd;
};

enum { BEYOND_ANY_PID = 1 << 22 };

static struct client* attached;
static int attachments;
static _Thread_local int pid_offset; /* A client's sockets are named by its process id, and the old ones still exist. */

pid_t getpid(void) { return (pid_t)syscall(SYS_getpid) + pid_offset; }

int sim_client_init(struct client* client) {
  int (*real_init)(struct client*) = dlsym(RTLD_NEXT, "sim_client_init");
  attached = client;
  return real_init(client);
}

static void do_nothing(int signal) { (void)signal; }

/* A poll that is under way keeps waiting on the socket that it began with, until it is interrupted. */
static void interrupt_threads(void) {
  const struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
  DIR* threads = opendir("/proc/self/task");
  if (!threads) return;
  sigaction(SIGURG, &action, NULL);
  for (const struct dirent* entry; (entry = readdir(threads));) {
    if (entry->d_name[0] != '.') tgkill(getpid(), (pid_t)strtol(entry->d_name, NULL, 10), SIGURG);
  }
  closedir(threads);
}

static void reattach(void) {
  const struct client old = *attached;
  pid_offset = ++attachments * BEYOND_ANY_PID;
  sim_client_init(attached);
  pid_offset = 0;
  /* The library's receiving thread waits on the old number: give that the new socket, and wake the thread. */
  dup2(attached->in_fd, old.in_fd);
  close(attached->in_fd);
  attached->in_fd = attached->out_fd = old.in_fd;
  interrupt_threads();
  close(old.control_fd);
}

int umad_open_port(const char* device, int port) {
  int (*real_open_port)(const char*, int) = dlsym(RTLD_NEXT, "umad_open_port");
  struct sockaddr_storage peer;
  socklen_t size = sizeof peer;
  /* A datagram socket loses its peer at the first write that finds it gone. */
  if (attached && getpeername(attached->out_fd, (struct sockaddr*)&peer, &size) != 0) reattach();
  return real_open_port(device, port);
}
