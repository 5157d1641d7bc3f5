#pragma once

#include <memory>

#include "infiniband_exporter/mad/request.h"

namespace ibx::mad {

// The kernel's MAD interface, through libibumad.
Result<std::unique_ptr<Transport>> open_umad_transport(const LocalPort& port);

}  // namespace ibx::mad
