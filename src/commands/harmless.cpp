#include "infiniband_exporter/commands/harmless.h"

#include <regex>
#include <set>

#include "infiniband_exporter/base/embedded.h"
#include "infiniband_exporter/base/pattern.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/counters.h"

namespace ibx::app {
namespace {

constexpr std::string_view kHarmlessKeys =
    "algorithm attribute board board_id bytes cable_fault check code collector compiler counter direction driver "
    "driver_version exposure firmware firmware_version flag gid_type hash_policy hca_type kind link_layer membership "
    "mode "
    "model not_checked outcome part_number psid rate reporter revision role sensor severity side source stage state "
    "status "
    "step subject time_source type uplink_type vendor version";

// Those of messages that the runbook does not have.
constexpr std::string_view kFurtherWords =
    "absent act address aggregation alignment alike alive allows always among answered answering api application "
    "backup band began behind beyond block bridge broken budget buffer bus cable_changed cabled cap_sys_admin carry "
    "caused checked chip claims cleared cnpignored codewords collectors conf confirmed connections credit credits "
    "current daemons dark day dbm dcb ddr device_replaced device_returned device_vanished discarded discovering dma "
    "dmesg drew drop enough erdma ever exceeded excessive_buffer_overrun_errors exclude exporter_started failure "
    "failures fdr fifo finding_raised fired flags forced found frames further gb gbit gbps giving global goes got "
    "gpudirect gpus guests had hang heard heartbeat hidden hold hours hypervisor id ignored ignores inactive "
    "incomplete infiniband infiniband_probe_success infiniband_verbs initializing ipv just kept know label largest "
    "laser last later latest led let levels libibverbs like link_bounced link_downed link_error_recovery "
    "link_rate_changed link_up little local_link_integrity_errors locked logged m_key ma map margin matches mellanox "
    "million minor miswired modules mtus much needed neighbours nodes notifications now optical out_of_sequence "
    "overdue overflowed overheated overruns overwritten packet password perhaps physical place_forgotten planes pll "
    "plugged polling port_rcv_errors port_xmit_discards port_xmit_wait prio proc qdr ran reached ready recovering "
    "refuse remote report reporting requests restart result right rows rs running rx scope sdr seems sending shard "
    "shares silence silence_added silence_ended silenced silences since skip slurm sm sm_changed stable stalled stuck "
    "sudo symbol_error synchronisation take technologies theirs tls together training turns unplug unplugged "
    "user verbs vs waited want watchdog watched week well width worst xdr yet ";

using Words = std::set<std::string, std::less<>>;

void add_words_of(std::string_view text, Words& words) {
  while (!text.empty()) {
    const auto length = static_cast<std::size_t>(std::ranges::find_if_not(text, is_word_letter) - text.begin());
    // The runbook's examples have names such as leaf0003.
    const std::string_view word = text.substr(0, length);
    if (word.find_first_of("0123456789") == std::string_view::npos) words.insert(to_lower(word));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
}

const Words& own_words() {
  static const Words words = [] {
    Words all{"v1", "v2", "ipv4", "ipv6"};
    add_words_of(embedded_file("findings.md").value_or(""), all);
    add_words_of(kFurtherWords, all);
    for (const Counter& counter : kCounters) all.insert(to_lower(counter.field));
    return all;
  }();
  return words;
}

}  // namespace

bool is_harmless_key(std::string_view key) {
  static const std::vector<std::string_view> keys = split(kHarmlessKeys, ' ');
  return std::ranges::count(keys, key) > 0;
}

bool is_kernel_name(std::string_view word) {
  static const std::regex name = compile_pattern(
      R"((mlx[45]_(bond_)?|bnxt_re|i?rdma|efa_|erdma_|ionic_|hfi1_|qib|rxe|siw|sim_|ibsim|umad|uverbs|eth|ib|bond|HCA-)\d{1,3})"
      R"(|(en|ib|roce|iw|rdma)(P\d{1,5})?([opsfvdn]\d{1,3}|np\d){1,6})");
  return word.size() < 32 && std::regex_match(word.begin(), word.end(), name);
}

bool is_harmless_word(std::string_view word) {
  // Counts, durations, rates, ordinals, widths, parts of times, and the short hexadecimal numbers of keys and PCI.
  static const std::regex number =
      compile_pattern(R"((\d+([dhmsGTZex]|ms|us|st|nd|rd|th)?){1,3}|x\d{1,2}|0x[0-9a-f]{1,4}|\d[0-9a-f]|[0-9a-f]\d)");
  if (parse_decimal(word) || (word.size() <= 10 && std::regex_match(word.begin(), word.end(), number))) return true;
  return own_words().contains(to_lower(word)) || is_kernel_name(word);
}

}  // namespace ibx::app
