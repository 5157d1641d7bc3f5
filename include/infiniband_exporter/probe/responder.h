#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/probe/address.h"

namespace ibx::probe {

// Echoes probes from the allowed networks, on one thread that sleeps while there is none. While it cannot listen, it
// logs why and tries again.
class Responder {
 public:
  static constexpr std::size_t kMostConnections = 32;

  static Result<std::unique_ptr<Responder>> start(const std::string& listen_address, std::vector<Network> allowed);
  ~Responder();

  bool is_listening() const { return is_listening_; }

 private:
  class Loop;
  Responder() = default;

  Descriptor stop_;
  std::atomic<bool> is_listening_ = false;
  std::thread thread_;
};

}  // namespace ibx::probe
