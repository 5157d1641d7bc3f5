#include <algorithm>
#include <span>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/sources/host/pci.h"

namespace ibx::host {
namespace {

bool is_gpu(const Directory& function) {
  constexpr std::uint64_t kNvidia = 0x10de;
  constexpr std::uint64_t kAmd = 0x1002;
  const std::uint64_t base_class = function.number("class").value_or(0) >> 16U;
  const auto vendor = base_class == 0x03 || base_class == 0x12 ? function.number("vendor") : std::nullopt;
  return vendor == kNvidia || vendor == kAmd;
}

// Whether the bridge's ACS redirects requests or completions. None without the privilege, when `config` ends early.
constexpr std::uint32_t kAccessControl = 0x0d;
constexpr std::uint32_t kAddressTranslation = 0x0f;

// The control register of an extended capability; 0 if it has no such. None without the privilege, when `config` ends
// early.
std::optional<std::uint32_t> control_of(const Directory& function, std::uint32_t capability) {
  constexpr std::uint32_t kFirstExtendedCapability = 0x100;
  constexpr unsigned kMostCapabilities = 64;
  std::uint32_t at = kFirstExtendedCapability;
  for (unsigned count = 0; at >= kFirstExtendedCapability && count < kMostCapabilities; ++count) {
    const auto header = function.word_at("config", at);
    const auto body = function.word_at("config", at + 4);
    if (!header || !body || *header == ~0U) return std::nullopt;
    if ((*header & 0xffffU) == capability) return *body >> 16U;
    at = *header >> 20U & ~3U;
  }
  return 0;
}

// With ATS the adapter sends translated addresses, and its switch port can let those pass directly.
bool bypasses_acs(const Directory& adapter) {
  constexpr std::uint32_t kAtsEnabled = 0x8000;
  constexpr std::uint32_t kDirectTranslated = 0x0040;
  return (control_of(adapter / "../", kAccessControl).value_or(0) & kDirectTranslated) != 0 &&
         (control_of(adapter, kAddressTranslation).value_or(0) & kAtsEnabled) != 0;
}

void add_bridge(const Directory& bridge, const std::string& address, GpuPath& path) {
  constexpr std::uint32_t kRedirectBits = 0x000c;  // Of requests, and of completions.
  const auto control = control_of(bridge, kAccessControl);
  path.is_known = path.is_known && control;
  if ((control.value_or(0) & kRedirectBits) != 0) path.redirecting.push_back(address);
}

// Adds the GPUs below a bridge, and the bridges that lead to them. Returns whether there are any.
bool add_gpus_below(const Directory& bridge, const std::string& except, GpuPath& path, unsigned depth = 0) {
  constexpr unsigned kDeepestTree = 8;
  const std::size_t count = path.gpus.size();
  for (const std::string& address : depth < kDeepestTree ? bridge.list() : std::vector<std::string>()) {
    if (slot_of(address).empty() || address == except) continue;
    const Directory function = bridge / address;
    if (is_gpu(function)) {
      path.gpus.push_back(address);
      if (function.link_target("driver").find("vfio") != std::string::npos) path.may_need_acs = true;
    } else if (add_gpus_below(function, "", path, depth + 1)) {
      add_bridge(function, address, path);
    }
  }
  return path.gpus.size() > count;
}

// Only x86 has a line of "flags". The first processor's is within the first page.
std::optional<bool> is_guest_or_not_x86(const Directory& proc) {
  const std::string processors = proc.text("cpuinfo");
  for (const std::string_view line : split_lines(processors)) {
    if (line.starts_with("flags")) return line.find(" hypervisor") != std::string_view::npos;
  }
  return processors.empty() ? std::nullopt : std::optional(true);
}

}  // namespace

std::optional<GpuPath> read_gpu_path(const Directory& function, const std::vector<std::string>& bridges,
                                     const Directory& proc) {
  GpuPath path;
  std::string upwards;
  // The last bridge is the root port, where the traffic has left the switch. NCCL pairs the nearest GPUs with an
  // adapter.
  std::size_t turn = 0;
  for (; turn + 1 < bridges.size(); ++turn) {
    if (add_gpus_below(function / (upwards += "../"), turn > 0 ? bridges[turn - 1] : "", path)) break;
  }
  if (path.gpus.empty()) return std::nullopt;
  upwards.clear();
  for (const std::string& address : std::span(bridges).first(turn))
    add_bridge(function / (upwards += "../"), address, path);
  const bool is_direct = !path.redirecting.empty() && bypasses_acs(function);
  if (is_direct) path.redirecting.clear();
  if (!path.may_need_acs) path.may_need_acs = is_guest_or_not_x86(proc);
  path.is_translated = !is_direct && function.text("iommu_group/type").starts_with("DMA");
  return path;
}

}  // namespace ibx::host
