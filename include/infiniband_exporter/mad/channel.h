#pragma once

#include <functional>
#include <span>

#include "infiniband_exporter/mad/keyring.h"
#include "infiniband_exporter/mad/task.h"

namespace ibx::mad {

struct Reply {
  enum class Outcome : std::uint8_t {
    ok,
    unsupported,  // The device does not have this attribute.
    refused,      // Any other bad status, or a reply that makes no sense.
    timed_out,    // After all retries.
    not_sent,
  };

  Outcome outcome = Outcome::not_sent;
  const std::uint8_t* data = nullptr;  // If ok; valid until the next co_await.
  std::uint16_t status = 0;

  bool is_busy() const { return (status & 0x01U) != 0; }
  // Else a refusal is of the index. 0x14 is "no such register", and 0x04 "no such class".
  bool lacks_attribute() const {
    return outcome == Outcome::unsupported || (status & 0x1cU) == 0x14 || (status & 0x1cU) == 0x04;
  }
  bool ok() const { return outcome == Outcome::ok; }
  bool timed_out() const { return outcome == Outcome::timed_out; }
};

// How a coroutine talks to one device. The service makes it, and runs the coroutine on its own thread.
class Channel {
 public:
  // Gets the request's index. False drops the requests that have not been sent yet.
  using OnReply = std::function<bool(std::size_t, const Reply&)>;

  // Sends the requests, a few at once, and ends when all that were sent have ended.
  Task<> ask_each(std::span<const Request> requests, OnReply on_reply) {
    requests_ = requests;
    next_ = 0;
    on_reply_ = std::move(on_reply);
    if (!requests.empty()) co_await Wait{{}, *this};
  }

  Task<Reply> ask(Request request) {
    Reply answer;
    OnReply keep = [&answer](std::size_t /*index*/, const Reply& reply) {
      answer = reply;
      return true;
    };
    co_await ask_each({&request, 1}, std::move(keep));
    co_return answer;
  }

  // Some request, to any device, was lost and then answered within the last minute: silence may be bad luck.
  bool fabric_loses_requests() const { return Steady::now() < *lossy_until_; }

  bool sends_keys() const { return keys_ != nullptr; }
  // The port ignored this SMP, although it is alive.
  void note_refusal(const Request& request) {
    if (sends_keys()) keys_->note_refusal(request, *port_);
  }

 private:
  friend class Engine;

  struct Wait : std::suspend_always {
    Channel& channel;
    void await_suspend(std::coroutine_handle<> waiting) { channel.waiting_ = waiting; }
  };

  bool has_queued() const { return next_ < requests_.size(); }

  std::span<const Request> requests_;
  std::size_t next_ = 0;
  OnReply on_reply_;
  std::coroutine_handle<> waiting_;
  const Time* lossy_until_ = nullptr;
  Keyring* keys_ = nullptr;
  const LocalPort* port_ = nullptr;
};

enum class Priority : std::uint8_t { scrape, background };

// Conversations with many devices, which are started in their order.
struct Work {
  LocalPort port;
  std::size_t count = 0;
  std::function<Task<>(std::size_t index, Channel&)> converse{};
  Cancelled cancelled{};  // Conversations that have not ended by then are destroyed.
  Priority priority = Priority::scrape;
  // The rest can only tighten the service's limits.
  Duration longest_try = kLongestDuration;
  unsigned most_conversations = ~0U;
  unsigned most_in_a_conversation = ~0U;  // Requests in flight.
  unsigned most_retries = ~0U;
};

struct Limits {
  static constexpr unsigned kMostInFlight = 1024;
  static constexpr unsigned kMostPerDevice = 4;
  static constexpr unsigned kMostSmps = 8;  // SMPs have no flow control.

  unsigned max_in_flight = 64;
  unsigned max_conversations = 64;  // Of one Work.
  Duration timeout = 400ms;         // Of one try.
  unsigned retries = 1;
  std::shared_ptr<Keyring> keys{};  // Null on a fabric without M_Keys.
  Duration longest_hold{};          // How long background work may have to wait for scrapes.
};

}  // namespace ibx::mad
