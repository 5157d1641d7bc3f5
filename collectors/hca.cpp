#include "infiniband_exporter/collectors/fabric_devices.h"

namespace ibx::collectors::of_hca {
namespace {

metrics::Catalogue catalogue;
const DeviceFamilies kFamilies(catalogue, NodeType::hca);

}  // namespace

Spec spec() {
  return {.name = "hca",
          .help = "Ports of every HCA on the fabric",
          .options = group_options(),
          .catalogue = &catalogue,
          .make = [](const Settings& settings) { return std::make_unique<DeviceCollector>(kFamilies, settings); }};
}

}  // namespace ibx::collectors::of_hca
