#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "infiniband_exporter/base/time.h"

namespace ibx::host {

// Every read of one device passes here. It knows which reads hang, so that another thread can go on without them,
// and which keep failing, because some drivers log each failure. Thread-safe.
class ReadGate {
 public:
  enum class Retry : std::uint8_t { always, with_back_off };

  // `read` returns an optional. It is skipped while an earlier read of `key` has not returned.
  template <class Read>
  auto pass(const std::string& key, Read read, Retry retry = Retry::always) -> decltype(read()) {
    if (!enter(key)) return std::nullopt;
    auto result = read();
    leave(key, retry == Retry::with_back_off && !result);
    return result;
  }

  // Reads that began before `time` and have not returned.
  std::size_t pending_since(Time time) const;

 private:
  struct Failures {
    unsigned count = 0;
    Time retry_at{};
  };

  bool enter(const std::string& key);
  void leave(const std::string& key, bool failed);

  mutable std::mutex mutex_;
  std::map<std::string, Time> pending_;
  std::map<std::string, Failures> failures_;
};

}  // namespace ibx::host
