#include "infiniband_exporter/formats/kernel_lines.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/host.h"

namespace ibx::formats {
namespace {

using host::KernelEvent;

// From the drivers' sources in Linux 6.12. The first row whose words are in a line decides.
// clang-format off
constexpr auto kKernelMessages = std::to_array<std::pair<std::string_view, KernelEvent>>({
  // mlx5
  {"health recovery succeeded", KernelEvent::recovered},
  {"Live patch updated firmware version", KernelEvent::harmless},  // It resets nothing.
  {"firmware version: ", KernelEvent::loaded},
  {"Fatal error during resize", KernelEvent::harmless},  // Of one steering table.
  {"Fatal error ", KernelEvent::fatal},
  {"device's health compromised", KernelEvent::fatal},
  {"PCI slot is unavailable", KernelEvent::fatal},
  {"health recovery failed", KernelEvent::fatal},
  {"Driver is in error state", KernelEvent::fatal},
  {"unrecoverable hardware error", KernelEvent::fatal},
  {"timeout. Will cause a leak of a command resource", KernelEvent::command_timeout},
  {"Command completion arrived after timeout", KernelEvent::late_completion},
  {"Port module event[error]", KernelEvent::module_error},
  {"Cable plugged", KernelEvent::module_plugged},
  {"High temperature on sensors", KernelEvent::degraded},
  {"TX timeout detected", KernelEvent::transmit_timeout},
  {"Detected insufficient power on the PCIe slot", KernelEvent::low_power},
  {"Port module event:", KernelEvent::harmless},
  {"PCIe slot power capability was not advertised", KernelEvent::harmless},
  {") failed, status ", KernelEvent::harmless},  // The firmware refused a request, which any program can provoke.
  // hfi1
  {"Aborted freeze recovery", KernelEvent::fatal},
  {"Critical temperature reached", KernelEvent::fatal},
  {"8051: Link width downgrade", KernelEvent::degraded},
  {"QSFP cable temperature too high", KernelEvent::degraded},
  // bnxt_re and bnxt_en
  {"FW STALL Detected", KernelEvent::fatal},
  {"Firmware reset aborted", KernelEvent::fatal},
  {"Detected firmware fatal condition", KernelEvent::reset},
  {" found at mem ", KernelEvent::loaded},
  // efa. After a command has timed out, it refuses all others until it is loaded anew.
  {"didn't send any completion for admin cmd", KernelEvent::fatal},
  {"didn't receive any MSI-X interrupt", KernelEvent::fatal},
  {"Wait for completion (polling) timeout", KernelEvent::fatal},
  {"Admin queue is closed", KernelEvent::fatal},
  {"IB device registered", KernelEvent::loaded},
  // irdma
  {"critical PE Error", KernelEvent::reset},
  {"HMC Error", KernelEvent::reset},
  {"PE Push Error", KernelEvent::reset},
  {"Requesting a reset", KernelEvent::reset},
});
// clang-format on

// A line starts like "mlx5_core 0000:3b:00.0: ", "bnxt_en 0000:21:00.0 eth2: " or "infiniband irdma0: ".
std::string_view subject_of_prefix(std::string_view prefix) {
  std::string_view subject;
  for (auto word = next_word(prefix); !word.empty() && host::slot_of(subject).empty(); word = next_word(prefix))
    subject = word;
  return subject;
}

}  // namespace

std::optional<KernelLine> parse_kernel_line(std::string_view record) {
  constexpr std::uint64_t kFirstOfPrograms = 8;  // The kernel never gives a program's line a priority below this.
  constexpr std::size_t kLongestText = 160;
  const auto header_end = record.find(';');
  const auto prefix_end = record.find(": ", header_end);
  if (prefix_end == std::string_view::npos) return std::nullopt;
  std::string_view text = record.substr(prefix_end + 2);
  const auto* known = std::ranges::find_if(
      kKernelMessages, [&](const auto& message) { return text.find(message.first) != std::string_view::npos; });
  const auto header = split(record.substr(0, header_end), ',');
  if (known == kKernelMessages.end() || header.size() < 3) return std::nullopt;
  const auto sequence = parse_decimal(header[1]);
  const auto microseconds = parse_decimal(header[2]);
  if (parse_decimal(header[0]).value_or(kFirstOfPrograms) >= kFirstOfPrograms || !sequence || !microseconds)
    return std::nullopt;
  // mlx5 goes on with "function:line:(pid N): ".
  if (const auto pid = text.find(":(pid ");
      pid != std::string_view::npos && text.find("): ", pid) != std::string_view::npos)
    text.remove_prefix(text.find("): ", pid) + 3);
  const std::string_view subject = subject_of_prefix(record.substr(header_end + 1, prefix_end - header_end - 1));
  const auto since_boot = std::min<std::uint64_t>(*microseconds, kLongestDuration / 1us);
  return KernelLine{*sequence, Time(std::chrono::microseconds(since_boot)), valid_utf8(subject.substr(0, kLongestText)),
                    known->second, valid_utf8(trim(text).substr(0, kLongestText))};
}

}  // namespace ibx::formats
