#pragma once

#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/app/config.h"

// One verdict from the answers of many daemons.
namespace ibx::app {

using AskDaemon = std::function<Result<std::string>(const Config&, const Remote&)>;

// Asks all of `config.urls` at once, and returns by the deadline, whatever hangs. So `ask` must own what it uses.
std::vector<Result<std::string>> ask_daemons(const Config& config, const AskDaemon& ask);
// The same for their findings. Returns `status`, `hosts[]`, and the `findings[]` that several hosts show together.
api::Json ask_fleet(const Config& config, const AskDaemon& ask);
// Some threads of ask_daemons() still wait, as for the resolver. The process must then end without its destructors.
bool fleet_has_stragglers();

std::string fleet_as_text(const api::Json& fleet);
// The hosts with a warning or worse of their own. A fault of the fabric is not that of the host that reports it.
std::string fleet_as_hostlist(const api::Json& fleet);
// A daemon's answer as one of `hosts[]`. Throws a Json::exception for another shape.
api::Json as_fleet_member(api::Json report, const std::string& url);

}  // namespace ibx::app
