#include "infiniband_exporter/metrics/relay.h"

#include <semaphore.h>

#include <array>
#include <atomic>
#include <future>

namespace ibx::metrics {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{384} * 1024;
constexpr unsigned kBlocks = 4;

// Not std::counting_semaphore, which can sleep through a release before GCC 16.
class Semaphore {
 public:
  explicit Semaphore(unsigned count) { ::sem_init(&semaphore_, 0, count); }
  Semaphore(const Semaphore&) = delete;
  ~Semaphore() { ::sem_destroy(&semaphore_); }

  void release() { ::sem_post(&semaphore_); }
  void acquire() {
    while (::sem_wait(&semaphore_) != 0) continue;  // A signal has come.
  }

 private:
  sem_t semaphore_{};
};

// A ring of blocks. An empty one tells the second thread that the body has ended.
class Relay {
 public:
  explicit Relay(const Sink& sink) : sink_(sink) {}
  Relay(const Relay&) = delete;
  ~Relay() {
    if (!drained_.valid()) return;
    is_refused_ = true;
    filling().clear();
    full_.release();
    drained_.wait();
  }

  bool add(std::string_view bytes) {
    if (!filling().empty() && filling().size() + bytes.size() > kBlockBytes) hand_over();
    filling().reserve(kBlockBytes);  // Blocks of one size leave no holes in the heap.
    filling().append(bytes);
    return !is_refused_;
  }

  // Throws what the sink has thrown.
  bool finish() {
    if (!drained_.valid()) return filling().empty() || sink_(filling());
    if (!filling().empty()) hand_over();
    full_.release();
    drained_.get();
    return !is_refused_;
  }

 private:
  std::string& filling() { return blocks_.at(handed_over_ % kBlocks); }

  void hand_over() {
    if (!drained_.valid()) drained_ = std::async(std::launch::async, &Relay::drain, this);
    ++handed_over_;
    full_.release();
    free_.acquire();
    filling().clear();
  }

  // After a refusal or an exception it still takes the blocks, so that the first thread never waits in vain.
  void drain() {
    std::exception_ptr failure;
    for (std::size_t next = 0;; ++next, free_.release()) {
      full_.acquire();
      const std::string& block = blocks_.at(next % kBlocks);
      if (block.empty()) break;
      try {
        if (!is_refused_ && !sink_(block)) is_refused_ = true;
      } catch (...) {
        failure = std::current_exception();
        is_refused_ = true;
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

  const Sink& sink_;
  std::array<std::string, kBlocks> blocks_;
  std::size_t handed_over_ = 0;
  Semaphore full_{0};
  Semaphore free_{kBlocks - 1};
  std::atomic<bool> is_refused_ = false;
  std::future<void> drained_;
};

}  // namespace

bool relay(const Body& body, const Sink& sink) {
  Relay blocks(sink);
  const bool is_whole = body([&](std::string_view bytes) { return blocks.add(bytes); });
  return blocks.finish() && is_whole;
}

}  // namespace ibx::metrics
