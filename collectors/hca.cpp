#include "infiniband_exporter/collectors/fabric_devices.h"

namespace ibx::collectors {
namespace {

metrics::Catalogue catalogue;
const DeviceFamilies kFamilies(catalogue, NodeType::hca);

}  // namespace

Spec hca_collector() {
  return {.name = "hca",
          .help = "Ports of every HCA on the fabric",
          .options = group_options(),
          .catalogue = &catalogue,
          .make = [](const Settings& settings) { return std::make_unique<DeviceCollector>(kFamilies, settings); }};
}

}  // namespace ibx::collectors
