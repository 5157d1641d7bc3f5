#include "infiniband_exporter/web/slow_clients.h"

#include <poll.h>
#include <sys/socket.h>

#include "infiniband_exporter/base/time.h"

namespace ibx::web {
namespace {

// How long a client may keep a worker waiting while workers are scarce: in all for its request, and at a stretch for
// room to send.
constexpr Duration kLongestWaitToRead = 25ms;
constexpr Duration kLongestWaitToWrite = 250ms;
constexpr Duration kLongestWaitAfterAnswer = 1s;
constexpr int kMillisecondsBetweenLooks = 10;

struct Connection {
  Duration waited_to_read{};
  Duration waited_to_write{};
  bool is_answered = false;
};

thread_local SlowClients* pool_of_worker = nullptr;
thread_local Connection connection_of_worker;

}  // namespace

void SlowClients::add_worker() { pool_of_worker = this; }

void SlowClients::start_next_connection() { connection_of_worker = {}; }

void SlowClients::note_answered() { connection_of_worker = {.is_answered = true}; }

int SlowClients::wait(pollfd& socket, int milliseconds) {
  Connection& connection = connection_of_worker;
  const bool writes = (socket.events & POLLOUT) != 0;
  Duration& waited = writes ? connection.waited_to_write : connection.waited_to_read;
  const Time until = Steady::now() + milliseconds * 1ms;
  int ready = ::poll(&socket, 1, 0);
  ++waiting_;
  for (Time now = Steady::now(); ready == 0 && now < until;) {
    const bool is_slow = waited > (writes ? kLongestWaitToWrite : kLongestWaitToRead);
    if ((is_slow && waiting_ > most_waiting_) || (connection.is_answered && waited > kLongestWaitAfterAnswer))
      ::shutdown(socket.fd, SHUT_RDWR);
    ready = ::poll(&socket, 1, kMillisecondsBetweenLooks);
    const Time before = std::exchange(now, Steady::now());
    waited += now - before;
  }
  --waiting_;
  if (writes && ready != 0) waited = {};
  return ready;
}

extern "C" int wait_for_client(pollfd* sockets, nfds_t count, int milliseconds) {
  if (pool_of_worker == nullptr || count != 1) return ::poll(sockets, count, milliseconds);
  return pool_of_worker->wait(*sockets, milliseconds);
}

}  // namespace ibx::web
