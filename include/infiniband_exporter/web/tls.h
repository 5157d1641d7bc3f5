#pragma once

#include <functional>
#include <memory>

#include "infiniband_exporter/web/web_config.h"

struct ssl_ctx_st;

namespace ibx::web {

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// Errors name the setting at fault.
Result<TlsContext> make_tls_context(const TlsSettings& settings);

// A context for the listener, which hands each new connection over to `current()`. That is how certificates change
// without a restart. `current` must outlive the result.
TlsContext make_listener_context(const std::function<TlsContext()>& current);

}  // namespace ibx::web
