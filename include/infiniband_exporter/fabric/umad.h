#pragma once

#include <memory>

#include "infiniband_exporter/fabric/mad.h"

namespace ibx::fabric {

// The kernel's MAD interface, through libibumad.
Result<std::unique_ptr<MadTransport>> open_umad_transport(const LocalPort& port);

}  // namespace ibx::fabric
