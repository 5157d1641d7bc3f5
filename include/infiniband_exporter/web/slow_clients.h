#pragma once

#include <poll.h>

#include <atomic>

namespace ibx::web {

// CivetWeb gives each connection a worker, which waits for as long as its client likes. All such waits go through
// wait_for_client(), which CivetWeb is built to call in place of poll(). It drops slow clients while they hold most of
// the workers, so that a slow client costs its own connection and nothing else.
class SlowClients {
 public:
  explicit SlowClients(unsigned workers) : most_waiting_(workers * 3 / 4) {}

  // These three are called on a worker's thread.
  void add_worker();
  static void start_next_connection();
  static void note_answered();  // What the client still sends is of no use, and is waited for only a moment.

  int wait(pollfd& socket, int milliseconds);  // As poll().

 private:
  const unsigned most_waiting_;
  std::atomic<unsigned> waiting_ = 0;
};

}  // namespace ibx::web
