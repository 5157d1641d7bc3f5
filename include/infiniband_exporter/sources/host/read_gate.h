#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "infiniband_exporter/base/time.h"

namespace ibx::host {

// Every read of one device passes here. It knows which reads hang, so that another thread can go on without them,
// and which keep failing, because some drivers log each failure. Thread-safe.
class ReadGate {
 public:
  enum class Retry : std::uint8_t { always, with_back_off };

  // Names a read by a hash of its path, so that no path has to be built.
  struct Key {
    explicit Key(std::string_view name, std::size_t parent = 0)
        : directory(parent), hash(parent * 1000003 + std::hash<std::string_view>()(name)) {}
    Key operator/(std::string_view name) const { return Key(name, hash); }

    std::size_t directory;
    std::size_t hash;
  };

  // `read` returns an optional. It is skipped while an earlier read of `key` has not returned, or two others in its
  // directory.
  template <class Read>
  auto pass(Key key, Read read, Retry retry = Retry::always) -> decltype(read()) {
    if (!enter(key)) return std::nullopt;
    auto result = read();
    leave(key.hash, retry == Retry::with_back_off && !result);
    return result;
  }

  // Reads that began before `time` and have not returned.
  std::size_t pending_since(Time time) const;

  // How often a file could not be opened for want of a descriptor. It looks missing then, and is not.
  std::atomic<unsigned> shortages = 0;

 private:
  struct Failures {
    unsigned count = 0;
    Time retry_at{};
  };

  struct Pending {
    Key key;
    Time since;
  };

  bool enter(Key key);
  void leave(std::size_t key, bool failed);

  mutable std::mutex mutex_;
  std::vector<Pending> pending_;
  std::map<std::size_t, Failures> failures_;
};

}  // namespace ibx::host
