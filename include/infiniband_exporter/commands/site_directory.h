#pragma once

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/base/descriptor.h"

namespace ibx::app {

// The state directory that the configuration file names is shared by the daemon and by every command on its host.

// Tells the commands at which address this daemon answers, for as long as the descriptor lives.
Descriptor announce_daemon(const Config& config, int port);
std::optional<std::string> find_daemon(const std::string& directory);  // Its URL.

// Goes without that directory if it is not this user's to keep, or has nothing for a command to look at.
void drop_directory_out_of_reach(Config& config);

}  // namespace ibx::app
