#include "infiniband_exporter/app/process.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>

namespace ibx::app {
namespace {

// Otherwise the next file to be opened would take the number of a closed stream, and get the log.
void fill_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // The wrong way round, so that using it still fails.
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

// All devices are read at once, and with hundreds of virtual functions the usual 1,024 would slow that down.
void raise_descriptor_limit() {
  constexpr rlim_t kWanted = 16384;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= kWanted) return;
  limit.rlim_cur = std::min(kWanted, limit.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// Each thread would reserve 8 MiB, which counts against `ulimit -v`.
void shrink_thread_stacks() {
#ifndef __SANITIZE_THREAD__  // Its own data lies on each stack.
  constexpr std::size_t kStackBytes = std::size_t{1} << 20U;
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kStackBytes);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
#endif
}

}  // namespace

void prepare_process() {
  fill_standard_streams();
  // A failed write is handled where it happens.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Scrapes land on any of the web server's threads, and each arena would keep its own high-water mark.
  mallopt(M_ARENA_MAX, 1);
  // Left to itself, glibc raises both limits after the first large block, and then keeps such blocks in its arenas.
  mallopt(M_MMAP_THRESHOLD, 512 * 1024);
  mallopt(M_TRIM_THRESHOLD, 2 * 1024 * 1024);
  raise_descriptor_limit();
  shrink_thread_stacks();
}

// Once a process has threads, the kernel pauses them all for some milliseconds each time that it doubles their table of
// descriptors. That would be half of a node check's time.
void enlarge_descriptor_table() {
  constexpr int kHighDescriptor = 1000;
  if (const int copy = ::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, kHighDescriptor); copy >= 0) ::close(copy);
}

int run_in_expendable_child(const std::function<int()>& work, int status_if_killed) {
  constexpr int kTimeoutMilliseconds = 1000;
  std::array<int, 2> ends{};
  const pid_t child = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child < 0) return work();
  auto status = static_cast<unsigned char>(status_if_killed);
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    status = static_cast<unsigned char>(work());
    std::fflush(nullptr);
    ::close(STDOUT_FILENO);  // Or whoever reads them would wait too.
    ::close(STDERR_FILENO);
    return ::write(ends[1], &status, 1) == 1 ? status : status_if_killed;
  }
  ::close(ends[1]);
  const bool has_answered = ::read(ends[0], &status, 1) == 1;
  pollfd end_of_child{ends[0], POLLIN, 0};
  if (has_answered && ::poll(&end_of_child, 1, kTimeoutMilliseconds) == 0) return status;
  int ending = 0;
  return ::waitpid(child, &ending, 0) == child && WIFEXITED(ending) ? WEXITSTATUS(ending) : status;
}

}  // namespace ibx::app
