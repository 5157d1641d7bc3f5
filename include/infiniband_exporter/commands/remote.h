#pragma once

#include "infiniband_exporter/app/config.h"

namespace ibx::app {

enum class Method : std::uint8_t { get, post, remove };

// The body of a route such as "/api/v1/events". Parameters without a value are left out. A POST sends them as a form,
// unless it has a `text` to send.
Result<std::string> fetch(const Remote& remote, const std::string& route, const Parameters& parameters = {},
                          Method method = Method::get, const std::optional<std::string>& text = {});
// Without its port and its brackets. Empty for a URL that cannot be understood.
std::string host_of_url(const std::string& url);

}  // namespace ibx::app
