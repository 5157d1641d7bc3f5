#pragma once

#include <optional>
#include <string_view>

#include "infiniband_exporter/web/http.h"

namespace ibx::web {

// A file of the status page, which is compiled in from page/.
std::optional<Response> page_asset(std::string_view path);

}  // namespace ibx::web
