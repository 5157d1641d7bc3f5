#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "infiniband_exporter/fabric/backend.h"
#include "infiniband_exporter/fabric/mad.h"

namespace ibx::fabric {

struct Reply {
  enum class Outcome : std::uint8_t {
    ok,
    unsupported,  // The device does not have this attribute.
    refused,      // Any other bad status, or a reply that makes no sense.
    timed_out,    // After all retries.
    not_sent,
  };

  Outcome outcome;
  const std::uint8_t* data = nullptr;  // If ok; valid during the call only.

  bool ok() const { return outcome == Outcome::ok; }
};

// An exchange with one device, in steps. The requests of a step overlap, and the next begins when all have ended.
class Conversation {
 public:
  virtual ~Conversation() = default;

 protected:
  // Called when nothing is queued or in flight. Asking nothing ends the conversation.
  virtual void next_step() = 0;
  virtual void on_reply(const Request& request, const Reply& reply) = 0;

  void ask(const Request& request) { queue_.push_back(request); }
  void ask_first(const Request& request) {
    queue_.insert(queue_.begin() + static_cast<std::ptrdiff_t>(next_), request);
  }
  bool has_queued() const { return next_ < queue_.size(); }
  void drop_queued() {
    queue_ = {};
    next_ = 0;
  }

 private:
  friend class MadEngine;
  std::vector<Request> queue_;
  std::size_t next_ = 0;
  unsigned in_flight_ = 0;
  bool heard_ = false;
  bool scheduled_ = false;
  std::optional<MadAddress> redirect_;
};

struct EngineOptions {
  static constexpr unsigned kMostInFlight = 1024;
  static constexpr unsigned kMostPerDevice = 4;
  static constexpr unsigned kMostSmps = 8;  // SMPs have no flow control.

  unsigned max_in_flight = 64;
  unsigned max_conversations = 64;
  Duration timeout = 400ms;  // Of one try.
  unsigned retries = 1;
  std::uint64_t m_key = 0;
};

// Runs many conversations at once on one thread, within the limits on requests in flight. It retries lost
// requests, waits out busy devices and follows redirects. A device gets one request at a time until it has
// answered, so a dead one holds a single slot.
class MadEngine {
 public:
  MadEngine(std::unique_ptr<MadTransport> transport, const EngineOptions& options);
  ~MadEngine();

  // Starts the conversations in their order, and returns when all have ended or on cancellation. Requests left
  // in flight still count against the limits in the next run. After an error the transport is not to be trusted.
  Result<> run(const std::vector<Conversation*>& conversations, const Cancelled& cancelled);

 private:
  struct Slot {
    bool used = false;
    bool resting = false;                  // The device was busy; send again when due.
    Conversation* conversation = nullptr;  // Null once its run has ended.
    Request request;
    MadAddress address;
    std::uint32_t transaction = 0;
    Time due{};
    unsigned lost = 0;
    unsigned busy = 0;
    unsigned redirects = 0;
  };

  void advance(Conversation& conversation);
  void schedule(Conversation& conversation);
  void fill_window();
  bool is_blocked(const Request& request) const;
  void start_request(Conversation& conversation);
  void transmit(Slot& slot);
  void await_reply();
  void handle(const Received& received);
  void handle_status(Slot& slot, const Mad& mad);
  void handle_loss(Slot& slot);
  void handle_due(Time now);
  void complete(Slot& slot, const Reply& reply);

  std::unique_ptr<MadTransport> transport_;
  EngineOptions options_;
  std::vector<Slot> slots_;
  std::vector<Slot*> free_slots_;
  std::vector<std::uint8_t> in_flight_at_lid_;
  unsigned smps_in_flight_ = 0;
  std::uint32_t sequence_ = 0;
  std::deque<Conversation*> ready_;
  std::vector<Conversation*> blocked_;  // By a limit that other conversations have used up.
  std::size_t active_ = 0;
  Time next_due_check_{};
  unsigned failures_in_a_row_ = 0;
  std::optional<Error> last_failure_;
};

}  // namespace ibx::fabric
