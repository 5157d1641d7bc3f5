#include "infiniband_exporter/formats/kernel_lines.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/drivers.h"

namespace ibx::formats {
namespace {

// A line that starts with "infiniband" names the device alone, and may be of any driver.
const host::KernelMessage* find_message(std::string_view driver_name, std::string_view text) {
  for (const host::Driver& driver :
       driver_name == "infiniband" ? host::all_drivers() : std::span(&host::driver_named(driver_name), 1)) {
    for (const host::KernelMessage& message : driver.messages) {
      if (text.find(message.words) != kNowhere && text.find(message.also) != kNowhere) return &message;
    }
  }
  return nullptr;
}

// A line starts like "mlx5_core 0000:3b:00.0: ", "bnxt_en 0000:21:00.0 eth2: " or "infiniband irdma0: ".
std::string_view subject_of_prefix(std::string_view prefix) {
  std::string_view subject;
  for (auto word = next_word(prefix); !word.empty() && host::slot_of(subject).empty(); word = next_word(prefix))
    subject = word;
  return subject;
}

}  // namespace

std::optional<std::uint64_t> sequence_of_kernel_line(std::string_view record) {
  const auto header = split(record.substr(0, record.find(';')), ',');
  return header.size() >= 3 && parse_decimal(header[0]) ? parse_decimal(header[1]) : std::nullopt;
}

std::optional<KernelLine> parse_kernel_line(std::string_view record) {
  constexpr std::uint64_t kFirstOfPrograms = 8;  // The kernel never gives a program's line a priority below this.
  constexpr std::size_t kLongestText = 160;
  const auto header_end = record.find(';');
  const auto prefix_end = record.find(": ", header_end);
  if (prefix_end == std::string_view::npos) return std::nullopt;
  std::string_view text = record.substr(prefix_end + 2);
  const std::string_view prefix = record.substr(header_end + 1, prefix_end - header_end - 1);
  const host::KernelMessage* known = find_message(prefix.substr(0, prefix.find(' ')), text);
  const auto header = split(record.substr(0, header_end), ',');
  if (known == nullptr || header.size() < 3) return std::nullopt;
  const auto sequence = parse_decimal(header[1]);
  const auto microseconds = parse_decimal(header[2]);
  if (parse_decimal(header[0]).value_or(kFirstOfPrograms) >= kFirstOfPrograms || !sequence || !microseconds)
    return std::nullopt;
  // mlx5 goes on with "function:line:(pid N): ".
  if (const auto pid = text.find(":(pid ");
      pid != std::string_view::npos && text.find("): ", pid) != std::string_view::npos)
    text.remove_prefix(text.find("): ", pid) + 3);
  const std::string_view subject = subject_of_prefix(prefix);
  const auto since_boot = std::min<std::uint64_t>(*microseconds, kLongestDuration / 1us);
  return KernelLine{*sequence, Time(std::chrono::microseconds(since_boot)), valid_utf8(subject.substr(0, kLongestText)),
                    known->event, valid_utf8(trim(text).substr(0, kLongestText))};
}

}  // namespace ibx::formats
