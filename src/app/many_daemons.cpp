#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <condition_variable>

#include "infiniband_exporter/app/remote.h"
#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/base/periodic.h"
#include "infiniband_exporter/base/socket.h"
#include "infiniband_exporter/model/finding.h"

namespace ibx::app {
namespace {

constexpr Duration kFleetTimeout = 10s;
constexpr std::size_t kStackOfAnAsker = std::size_t{256} << 10U;

std::atomic<std::size_t> running_askers = 0;

// Each needs two descriptors, and the HTTP library can wait only for those below 1,024.
std::size_t askers_allowed() {
  rlimit files{};
  rlimit memory{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  ::getrlimit(RLIMIT_AS, &memory);
  constexpr rlim_t kFilesForTheRest = 96;
  const rlim_t by_files = (std::clamp<rlim_t>(files.rlim_cur, kFilesForTheRest + 2, 1024) - kFilesForTheRest) / 2;
  return std::clamp<rlim_t>(memory.rlim_cur / 8 / kStackOfAnAsker, 1, by_files);
}

// What the threads share. It outlives the caller if one of them hangs in the resolver.
struct Round : std::enable_shared_from_this<Round> {
  struct Request {
    Time deadline{};
    Descriptor socket{};  // A copy, by which the caller can cut the request off.
  };

  void work() {
    std::unique_lock lock(mutex);
    while (next < urls.size()) {
      const std::size_t index = next++;
      open[index].deadline = Steady::now() + remote.timeout;
      lock.unlock();
      Remote daemon = remote;
      daemon.url = urls[index];
      daemon.on_socket = [&](int socket) {
        const std::scoped_lock guard(mutex);
        if (open.contains(index)) open[index].socket = Descriptor(::fcntl(socket, F_DUPFD_CLOEXEC, 0));
      };
      AnyReply answer = fail("it could not be asked");
      survive("a request to a daemon", [&] { answer = ask(daemon); });
      lock.lock();
      if (open.contains(index)) close(index, std::move(answer));
    }
  }

  // Without its address, the same failure of many daemons is one line.
  void close(std::size_t index, AnyReply answer) {
    if (!answer && Steady::now() >= open[index].deadline) answer = too_late();
    if (!answer && answer.error().message.starts_with("http"))
      answer.error().message.erase(0, answer.error().message.find(' ') + 1);
    answers[index] = std::move(answer);
    open.erase(index);
    if (open.empty() && next == urls.size()) done.notify_all();
  }

  tl::unexpected<Error> too_late() const {
    return fail("it did not answer within {}", format_duration(remote.timeout));
  }

  // The HTTP library limits neither the time nor the size of a header.
  void cut_off_the_slow(bool is_cancelled) {
    for (auto entry = open.begin(); entry != open.end();) {
      const auto& [index, request] = *entry++;
      const bool is_too_long = bytes_received_on(request.socket.get()) > 2 * remote.longest_answer;
      if (!is_cancelled && !is_too_long && Steady::now() < request.deadline) continue;
      ::shutdown(request.socket.get(), SHUT_RDWR);
      close(index, fail("its answer has more than {} MiB", remote.longest_answer >> 20U));
    }
  }

  // A login node may limit its users' threads. Those that run take the rest.
  bool start_asker() {
    const auto run = [](void* argument) -> void* {
      const std::unique_ptr<std::shared_ptr<Round>> round(static_cast<std::shared_ptr<Round>*>(argument));
      (*round)->work();
      --running_askers;
      return nullptr;
    };
    pthread_attr_t small{};
    ::pthread_attr_init(&small);
    ::pthread_attr_setstacksize(&small, kStackOfAnAsker);
    ::pthread_attr_setdetachstate(&small, PTHREAD_CREATE_DETACHED);
    auto argument = std::make_unique<std::shared_ptr<Round>>(shared_from_this());
    pthread_t thread{};
    ++running_askers;
    const bool has_started = ::pthread_create(&thread, &small, run, argument.get()) == 0;
    if (has_started) std::ignore = argument.release();
    if (!has_started) --running_askers;
    ::pthread_attr_destroy(&small);
    return has_started;
  }

  Remote remote;
  std::vector<std::string> urls;
  AskDaemon ask;
  std::vector<AnyReply> answers;
  std::mutex mutex;
  std::condition_variable done;
  std::size_t next = 0;
  std::map<std::size_t, Request> open;
};

}  // namespace

std::vector<AnyReply> ask_daemons(const Remote& remote, const std::vector<std::string>& urls, const AskDaemon& ask,
                                  std::size_t most_at_once, const Cancelled& cancelled) {
  const auto round = std::make_shared<Round>();
  round->remote = remote;
  round->urls = urls;
  round->ask = ask;
  if (remote.timeout == Duration::zero()) round->remote.timeout = kFleetTimeout;
  round->answers.resize(urls.size(), fail("it was not asked, since no thread was free"));
  const std::size_t allowed = askers_allowed();
  for (std::size_t count = 0; count < std::min(urls.size(), most_at_once) && running_askers < allowed;) {
    if (!round->start_asker()) break;
    ++count;
  }
  std::unique_lock lock(round->mutex);
  for (Time busy_at = Steady::now(); !round->open.empty() || round->next < urls.size();) {
    round->done.wait_for(lock, 50ms);
    if (!round->open.empty()) busy_at = Steady::now();
    const bool gives_up = (cancelled && cancelled()) || Steady::now() - busy_at > round->remote.timeout;
    if (gives_up) round->next = urls.size();
    round->cut_off_the_slow(gives_up);
  }
  return std::move(round->answers);
}

Result<int> exit_if_threads_hang(Result<int> status) {
  if (running_askers > 0) std::_Exit(status.value_or(static_cast<int>(Status::unknown)));
  return status;
}

}  // namespace ibx::app
