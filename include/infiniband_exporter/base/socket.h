#pragma once

#include <cstdint>

namespace ibx {

// Since the TCP connection began. 0 if the kernel does not tell.
std::uint64_t bytes_received_on(int socket);

}  // namespace ibx
