#pragma once

#include <string>
#include <string_view>

#include "infiniband_exporter/base/result.h"

namespace ibx::web {

// Turns Go's ":9315", "host:9315" or "[::1]:9315" into CivetWeb's syntax. Names are resolved here.
Result<std::string> to_civetweb_address(std::string_view address, bool ipv6_works);

}  // namespace ibx::web
