// docs/findings.md has the table of limits, and its source.
#include "infiniband_exporter/analysis/checks/bit_errors.h"

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/chips.h"

namespace ibx::analysis {
namespace {

using state::PhyRecord;

constexpr Duration kEnoughTime = 10min;  // Before it, the errors of a link's training weigh too much.
constexpr std::uint64_t kFewestSummedErrors = 3;
constexpr std::uint64_t kCleanBits = 100'000'000'000'000;  // So many without an error show that a link is repaired.
constexpr double kEffectiveLimitWithResending = 1e-11;

struct Limits {
  double raw = 1e-5;
  double effective = 1e-13;
  double symbol = 1e-13;
};

bool has_retransmission(const PhyRecord& phy) {
  return phy.counts.rejected || phy.fec_mode == 13 || phy.fec_mode == 14;
}

double raw_limit_of_edr(std::optional<std::uint8_t> fec_mode) {
  constexpr std::uint8_t kNoFec = 0;
  constexpr std::uint8_t kStandardReedSolomon = 2;
  if (!fec_mode || fec_mode == kStandardReedSolomon) return 1e-9;
  return fec_mode == kNoFec ? 1e-13 : 1e-12;
}

Limits limits_of(const PhyRecord& phy, LinkKind link, const Options& options) {
  const bool resends = has_retransmission(phy);
  const bool is_16_nm = link.model == chip::kQuantum || link.model == chip::kConnectX6;
  Limits limits;
  if (link.speed == Speed::ndr && link.is_copper) limits.raw = resends ? 1e-6 : 1e-7;
  if (link.speed == Speed::hdr && (link.model == chip::kQuantum2 || link.model == chip::kConnectX7)) limits.raw = 1e-7;
  if (link.speed == Speed::edr) limits.raw = raw_limit_of_edr(phy.fec_mode);
  if (resends && !(link.speed == Speed::hdr && is_16_nm)) limits.symbol = 1e-14;
  if (phy.ethernet) limits = {.raw = 2.4e-4, .effective = 1e-12};
  if (options.ber) limits.symbol = limits.effective = *options.ber;
  // The table spares only NDR. A slower link whose receiver shows that codewords are sent again loses nothing by them
  // either.
  if (resends && (link.speed != Speed::hdr || phy.counts.rejected > 0U || options.ber))
    limits.effective = std::max(limits.effective, kEffectiveLimitWithResending);
  limits.raw = options.raw_ber.value_or(limits.raw);
  return limits;
}

double ratio_of(std::uint64_t errors, std::uint64_t bits) {
  return static_cast<double>(errors) / static_cast<double>(std::max<std::uint64_t>(bits, 1));
}

// The worst ratio of any stretch that reaches up to the latest reading.
double summed_ratio(const PhyRecord& phy, std::uint64_t PhyRecord::Burst::* kind, std::uint64_t fewest_errors) {
  double worst = 0;
  std::uint64_t errors = 0;
  const std::uint64_t bits = phy.baseline.received;
  for (auto burst = phy.bursts.rbegin(); burst != phy.bursts.rend(); ++burst) {
    if (errors == 0 && bits - burst->to_bits >= kCleanBits) break;
    errors += (*burst).*kind;
    if (errors >= fewest_errors) worst = std::max(worst, ratio_of(errors, bits - burst->from_bits));
  }
  return worst;
}

}  // namespace

std::optional<std::string> judge_bit_errors(const PhyRecord& phy, LinkKind link, const Options& options) {
  if (phy.ethernet && !phy.ethernet->has_corrected && !phy.counts.effective_errors) return std::nullopt;
  if (phy.has_counts && !phy.rise && phy.since_clear < kEnoughTime) return std::nullopt;
  const BitCounts& counts = phy.rise ? *phy.rise : phy.counts;
  // Until there are two readings, the device's own figure since it last cleared its counters has to do.
  const auto own_figure = [&](std::optional<std::uint64_t> errors, std::optional<double> reported) {
    if (!phy.has_counts) return reported.value_or(0);
    if (errors < PhyRecord::kEnoughErrors) return 0.0;
    return phy.rise || !reported ? ratio_of(*errors, counts.received) : *reported;
  };
  const std::uint64_t fewest = options.ber ? PhyRecord::kEnoughErrors : kFewestSummedErrors;
  const double symbol = phy.rise ? summed_ratio(phy, &PhyRecord::Burst::symbol_errors, fewest)
                                 : own_figure(counts.symbol_errors, phy.symbol_ber);
  const double effective = phy.rise ? summed_ratio(phy, &PhyRecord::Burst::effective_errors, fewest)
                                    : own_figure(counts.effective_errors, phy.effective_ber);
  const double raw = own_figure(counts.corrected, phy.raw_ber);

  const auto over = [&](std::string_view kind, double value, double limit) {
    const std::string text = fmt::format("{} bit error ratio of {:.0e} (limit {:.0e})", kind, value, limit);
    if (phy.rise) return text + " in the latest readings";
    return phy.has_counts ? text + " over " + format_duration(phy.since_clear) : text;
  };
  const Limits limits = limits_of(phy, link, options);
  if (symbol > limits.symbol) return over("a symbol", symbol, limits.symbol);
  if (effective > limits.effective) return over("an effective", effective, limits.effective);
  if (raw > limits.raw) return over("a raw", raw, limits.raw);
  const bool is_resending = phy.counts.rejected > 0U || (has_retransmission(phy) && link.speed >= Speed::ndr);
  if (counts.barely_corrected > 0U && !is_resending)
    return fmt::format("FEC has little margin left: {} took four fifths of what it can repair",
                       counted(*counts.barely_corrected, "codeword", "codewords"));
  return "";
}

}  // namespace ibx::analysis
