#pragma once

#include <array>
#include <bitset>
#include <deque>
#include <list>
#include <memory>
#include <vector>

#include "infiniband_exporter/mad/channel.h"

namespace ibx::mad {

// Runs many conversations at once on one thread, within the limits on requests in flight. It retries lost requests,
// waits out busy devices and follows redirects. A device gets one request at a time until it has answered, so a dead
// one holds a single slot. Not thread-safe.
class Engine {
 public:
  using Done = std::function<void(Result<>)>;

  Engine(std::unique_ptr<Transport> transport, const Limits& limits);
  ~Engine();

  // `work` must live until `done` is called. Requests that it leaves in flight still count against the limits.
  void add(const Work& work, Done done);

  // Sends what the limits allow, and waits a few milliseconds at most for one reply.
  void step();

  bool has_work() const { return !jobs_.empty(); }
  bool is_idle() const { return jobs_.empty() && free_slots_.size() == slots_.size(); }

  // The transport is not to be trusted any more.
  bool has_failed() const { return failed_; }

 private:
  struct Job;

  struct Conversation {
    Job* job = nullptr;
    Channel channel{};
    std::optional<Task<>> task{};
    unsigned in_flight = 0;
    bool heard = false;
    bool scheduled = false;
    std::optional<MadAddress> redirect{};
  };

  struct Job {
    const Work& work;
    Done done;
    std::deque<Conversation> conversations{};  // From the oldest that has not ended.
    std::size_t started = 0;
    std::size_t active = 0;
    std::optional<Error> error{};
  };

  struct Queue {
    std::deque<Conversation*> ready;
    std::vector<Conversation*> blocked;  // By a limit that other conversations have used up.
  };

  struct Slot {
    bool used = false;
    bool resting = false;                  // The device was busy; send again when due.
    Conversation* conversation = nullptr;  // Null once its work has ended.
    std::size_t index = 0;
    Request request;
    MadAddress address;
    std::uint32_t transaction = 0;
    Time due{};
    unsigned lost = 0;
    unsigned busy = 0;
    unsigned redirects = 0;
  };

  bool holds_background();
  bool start_conversations(Job& job);
  void end(Job& job);
  void resume(Conversation& conversation, std::coroutine_handle<> coroutine);
  void schedule(Conversation& conversation);
  void fill_window(Queue& queue, std::size_t reserved_slots);
  bool is_blocked(const Request& request) const;
  void start_request(Conversation& conversation);
  void transmit(Slot& slot);
  void await_reply();
  void handle(const Received& received);
  void handle_status(Slot& slot, const Mad& mad);
  void handle_loss(Slot& slot);
  void handle_due(Time now);
  void complete(Slot& slot, const Reply& reply);

  std::unique_ptr<Transport> transport_;
  Limits limits_;
  std::list<Job> jobs_;
  std::array<Queue, 2> queues_;  // By Priority.
  std::vector<Slot> slots_;
  std::vector<Slot*> free_slots_;
  std::vector<std::uint8_t> in_flight_at_lid_;
  std::bitset<1U << 16U> is_reading_registers_;  // By LID. Firmware answers these, and gets one at a time.
  unsigned smps_in_flight_ = 0;
  std::uint32_t sequence_ = 0;
  Time next_due_check_{};
  Time lossy_until_{};
  Time stepped_at_{};
  Time hold_until_{};
  Duration held_{};  // How much longer background work has lately waited than it has run.
  unsigned failures_in_a_row_ = 0;
  std::optional<Error> last_failure_;
  bool failed_ = false;
};

}  // namespace ibx::mad
