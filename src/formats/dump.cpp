#include "infiniband_exporter/formats/dump.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/ibdiagnet.h"
#include "infiniband_exporter/formats/topology_text.h"

namespace ibx::formats {
namespace {

constexpr std::size_t kLargestText = 128 * kMebibyte;  // Of a file that has to be read whole.
constexpr std::size_t kLargestStream = 4096 * kMebibyte;
constexpr std::size_t kLargestSideFile = 1024 * kMebibyte;
constexpr std::size_t kLongestDumpLine = 65536;

using NextPiece = std::function<Result<std::string>()>;

Result<std::string> whole_text(std::string bytes, const NextPiece& next_piece) {
  for (auto piece = next_piece(); piece != ""; piece = next_piece()) {
    if (!piece) return piece;
    if (bytes.append(*piece).size() > kLargestText)
      return fail("it is no db_csv in UTF-8, and other files have a limit of {} MiB", kLargestText / kMebibyte);
  }
  return decode_text(std::move(bytes));
}

Result<FabricDump> parse_db_csv(std::string text, const NextPiece& next_piece, const SideFiles& side_files) {
  IbdiagnetParser parser;
  for (std::size_t total = 0;;) {
    const auto piece = next_piece();
    if (!piece) return fail(piece.error());
    if ((total += piece->size()) > kLargestStream)
      return fail("it is larger than the limit of {} MiB", kLargestStream / kMebibyte);
    // The last line may go on in the next piece, and so may a CR LF.
    const std::size_t whole =
        piece->empty() ? text.size() : text.find_last_of("\r\n", text.size() - (text.ends_with('\r') ? 2 : 1)) + 1;
    for (std::string_view lines(text.data(), whole); !lines.empty();) {
      if (auto taken = parser.take(next_line(lines)); !taken) return fail(taken.error());
    }
    if (piece->empty()) return parser.finish(side_files);
    if (text.erase(0, whole).size() > kLongestDumpLine)
      return fail("it has a line of more than {} bytes", kLongestDumpLine);
    text += *piece;
  }
}

// "# Topology file: generated on Thu Jan 15 12:00:00 2026", in the zone of a host that is not known.
std::optional<WallTime> date_of_topology(std::string_view text) {
  constexpr std::string_view kLead = "generated on ";
  const auto at = text.substr(0, 4096).find(kLead);
  std::tm parts{};
  if (at == std::string_view::npos ||
      ::strptime(std::string(text.substr(at + kLead.size(), 64)).c_str(), "%a %b %d %T %Y", &parts) == nullptr)
    return std::nullopt;
  parts.tm_isdst = -1;
  const WallTime date(std::chrono::seconds(std::mktime(&parts)));
  return is_plausible(date) ? std::optional(date) : std::nullopt;
}

Result<FabricDump> parse_saved_topology(std::string_view text) {
  ParsedTopology parsed = parse_topology(text);
  if (!parsed.bad_lines.empty())
    return fail("line {}: {}", parsed.bad_lines.front().number, parsed.bad_lines.front().problem);
  if (parsed.topology.devices.empty()) return fail("it is neither ibdiagnet's db_csv nor the output of ibnetdiscover");
  const auto date = date_of_topology(text);
  return FabricDump{{.taken_at = date.value_or(WallTime()), .is_dated = date.has_value()}, std::move(parsed.topology)};
}

Result<std::string> file_in(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return path;
  std::vector<std::string> found;
  for (const char* extension : {".db_csv", ".ibnetdiscover"}) {
    for (const auto& entry : std::filesystem::directory_iterator(path, ignored)) {
      if (entry.path().filename() == fmt::format("ibdiagnet2{}", extension)) return entry.path();
      if (entry.path().extension() == extension) found.push_back(entry.path());
    }
    if (found.size() > 1) return fail("{} has several dumps; name one of {}", path.string(), join_some(found));
    if (!found.empty()) return found.front();
  }
  return fail("{} has no ibdiagnet2.db_csv", path.string());
}

}  // namespace

Result<FabricDump> parse_dump(const NextPiece& next_piece, const SideFiles& side_files) {
  std::string head;
  for (auto piece = next_piece(); piece != ""; piece = next_piece()) {
    if (!piece) return fail(piece.error());
    if (head.append(*piece).size() >= kLongestDumpLine) break;
  }
  if (head.starts_with("\xef\xbb\xbf")) head.erase(0, 3);
  if (IbdiagnetParser::recognizes(head) && head.find('\0') == std::string::npos)
    return parse_db_csv(std::move(head), next_piece, side_files);
  auto text = whole_text(std::move(head), next_piece);
  if (!text) return fail(text.error());
  if (!IbdiagnetParser::recognizes(*text)) return parse_saved_topology(*text);
  return parse_db_csv(std::move(*text), [] { return std::string(); }, side_files);
}

Result<FabricDump> load_dump(const std::string& path) {
  const auto name = file_in(path);
  if (!name) return fail(name.error());
  const Descriptor file(::open(name->c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return fail("cannot read {}: {}", *name, errno_text(errno));
  const auto side_file = [&](std::string_view extension) -> std::optional<Result<std::string>> {
    const std::filesystem::path other = std::filesystem::path(*name).replace_extension(extension);
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(other, ignored)) return std::nullopt;
    return read_text_file(other, kLargestSideFile);
  };
  const auto next_piece = [&]() -> Result<std::string> {
    std::string piece(kMebibyte / 4, '\0');
    const ssize_t count = TEMP_FAILURE_RETRY(::read(file.get(), piece.data(), piece.size()));
    if (count < 0) return fail("{}", errno_text(errno));
    piece.resize(count);
    return piece;
  };
  auto dump = parse_dump(next_piece, side_file);
  if (!dump) return fail("{}: {}", *name, dump.error().message);
  dump->info.file = valid_utf8(std::filesystem::path(*name).filename().string());
  if (!dump->info.is_dated)
    dump->info.taken_at = std::clamp(WallTime(std::chrono::seconds(status.st_mtime)), kEarliestDate, kLatestDate);
  return dump;
}

}  // namespace ibx::formats
