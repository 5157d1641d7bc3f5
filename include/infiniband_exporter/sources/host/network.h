#pragma once

#include "infiniband_exporter/model/host.h"
#include "infiniband_exporter/sources/host/directory.h"

// Readers of /sys/class/net, given as `net`.
namespace ibx::host {

// Follows VLANs down to the interface that carries them: a physical one, or a bond.
std::string base_interface(const Directory& net, std::string netdev);

std::optional<Bond> read_bond(const Directory& net, const std::string& netdev);

// The interfaces, of an adapter's `device/net`, that belong to one of its ports. IPoIB children come last.
std::vector<std::string> interfaces_of(const Directory& adapter_net, const Port& port);

std::optional<IpoibInterface> read_ipoib(const Directory& net, const std::string& netdev);

}  // namespace ibx::host
