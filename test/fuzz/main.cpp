// libFuzzer's entry. FUZZ_TARGET chooses a target; scripts/fuzz runs them all.
#include <cstdint>
#include <cstdlib>

#include "fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const chosen = std::getenv("FUZZ_TARGET");
  static const auto target = ibx::fuzz::targets().at(chosen != nullptr ? chosen : "");
  target({data, data + size});
  return 0;
}
