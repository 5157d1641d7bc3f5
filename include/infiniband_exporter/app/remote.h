#pragma once

#include <map>
#include <string>

#include "infiniband_exporter/base/result.h"

namespace ibx::app {

// A running daemon, which a command asks in place of the fabric.
struct Remote {
  std::string url{};  // Empty: there is none.
  std::string user{};
  std::string password_path{};
  std::string ca_path{};
  std::string certificate_path{};
  std::string key_path{};
};

// The body of a route such as "/api/v1/events". Parameters without a value are left out.
Result<std::string> fetch(const Remote& remote, const std::string& route,
                          const std::map<std::string, std::string>& parameters = {});

}  // namespace ibx::app
