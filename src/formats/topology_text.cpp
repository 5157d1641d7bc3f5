#include "infiniband_exporter/formats/topology_text.h"

#include <algorithm>
#include <map>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

constexpr std::size_t kLongestBanner = kMebibyte;
constexpr std::size_t kMostDevices = 200000;  // Four times the LIDs that a subnet has.
constexpr std::size_t kMostBadLines = 100;
constexpr auto kNone = std::string_view::npos;

// One end of a cable, as a line names it.
struct WrittenEnd {
  Identity identity;
  Lid lid = 0;
  std::uint8_t port = 0;
};

std::optional<NodeType> parse_type(std::string_view word) {
  const std::string type = to_lower(word);
  if (type == "sw" || type == "switch") return NodeType::sw;
  if (type == "ca" || type == "hca") return NodeType::hca;
  return type == "rt" ? std::optional(NodeType::router) : std::nullopt;
}

std::optional<std::uint8_t> parse_port(std::string_view text) {
  const std::uint64_t number = parse_decimal(text).value_or(0);
  return number >= 1 && number <= 255 ? std::optional(static_cast<std::uint8_t>(number)) : std::nullopt;
}

// "4x EDR" or "4xEDR", with anything after it.
LinkRate parse_rate(std::string_view text) {
  text = trim(text);
  const auto cross = text.find_first_of("xX");
  const std::uint64_t lanes = parse_decimal(text.substr(0, cross)).value_or(0);
  if (cross == kNone || lanes > 12) return {};
  text.remove_prefix(cross + 1);
  return {static_cast<std::uint8_t>(lanes), parse_speed(next_word(text))};
}

// Removes `open`...`close` from the front of `text`, and returns what was inside.
std::optional<std::string_view> take_enclosed(std::string_view& text, char open, char close) {
  text = trim(text);
  const auto end = text.starts_with(open) ? text.find(close, 1) : kNone;
  if (end == kNone) return std::nullopt;
  const std::string_view inside = text.substr(1, end - 1);
  text.remove_prefix(end + 1);
  return inside;
}

// Removes everything up to the last `quote`, and returns what stood between the first and that one.
std::optional<std::string_view> take_quoted(std::string_view& text, char quote) {
  const auto first = text.find(quote);
  const auto last = text.rfind(quote);
  if (first == last) return std::nullopt;
  const std::string_view inside = text.substr(first + 1, last - first - 1);
  text.remove_prefix(last + 1);
  return inside;
}

// Removes everything up to "lid N".
Lid take_lid(std::string_view& text) {
  for (auto word = next_word(text); !word.empty(); word = next_word(text)) {
    if (to_lower(word) == "lid") return static_cast<Lid>(parse_decimal(next_word(text)).value_or(0));
  }
  return 0;
}

// `"S-0002c90300100000"`
std::optional<Identity> take_node(std::string_view& text) {
  const std::string id = to_lower(take_enclosed(text, '"', '"').value_or(""));
  const auto guid = id.size() > 2 && id[1] == '-' ? parse_hex(id.substr(2)) : std::nullopt;
  if (!guid) return std::nullopt;
  const NodeType type = id[0] == 's' ? NodeType::sw : id[0] == 'r' ? NodeType::router : NodeType::hca;
  return Identity{.type = type, .guid = *guid, .node_guid = *guid};
}

// `[3]`, then perhaps a chassis' `[ext 5]`, and in parentheses ibdiagnet's label and an adapter's port GUID.
bool take_port(std::string_view& text, WrittenEnd& end) {
  const auto number = parse_port(take_enclosed(text, '[', ']').value_or(""));
  take_enclosed(text, '[', ']');
  std::optional<std::uint64_t> guid;
  while (const auto enclosed = take_enclosed(text, '(', ')')) guid = parse_hex(*enclosed);
  end.port = number.value_or(0);
  if (!end.identity.is_switch()) end.identity.guid = guid.value_or(end.identity.node_guid + end.port);
  return number.has_value();
}

// "SW 3 4 0x0002c90300100001"
std::optional<WrittenEnd> take_row_end(std::string_view& text) {
  const auto type = parse_type(next_word(text));
  const auto lid = parse_decimal(next_word(text));
  const auto port = parse_port(next_word(text));
  const auto guid = parse_hex(next_word(text));
  if (!type || !lid || *lid > 0xffff || !port || !guid) return std::nullopt;
  return WrittenEnd{{.type = *type, .guid = *guid}, static_cast<Lid>(*lid), *port};
}

std::string without_terminal_escapes(std::string_view line) {
  std::string plain;
  for (auto escape = line.find("\x1b["); escape != kNone; escape = line.find("\x1b[")) {
    plain += line.substr(0, escape);
    line.remove_prefix(std::min(line.size() - 1, line.find_first_not_of("0123456789;?", escape + 2)) + 1);
  }
  return plain += line;
}

// What ibnetdiscover prints between records, on either stream.
bool is_filler(std::string_view line) {
  const std::string lower = to_lower(line);
  const auto has = [&](std::string_view text) { return lower.find(text) != kNone; };
  const auto starts = [&](std::string_view text) { return lower.starts_with(text); };
  return line.empty() || starts("#") || has("guid=") || has("ibwarn") || has("query_smp.c") ||
         std::ranges::any_of(std::array{"vendid=", "devid=", "chassis", "non-chassis", "hostname:"}, starts);
}

class Parser {
 public:
  ParsedTopology parse(std::string_view text) {
    std::optional<std::size_t> stray_line;
    for (const std::size_t size = text.size(); !text.empty();) {
      const std::string_view raw = next_line(text);
      if (devices().empty() && size - text.size() > kLongestBanner) return {};
      ++line_number_;
      const std::string plain = without_terminal_escapes(raw);
      const std::string_view line = trim(plain);
      result_.topology.blind_spots += count_failed_requests(line);
      if (const auto understood = parse_record(line)) {
        if (stray_line) complain(*std::exchange(stray_line, std::nullopt), "this is not ibnetdiscover's output");
        if (!*understood) complain(line_number_, "this record is damaged or cut short");
      } else if (!is_filler(line) && !stray_line && !devices().empty()) {
        stray_line = line_number_;
      }
      if (devices().size() > kMostDevices)
        return {{}, {{line_number_, fmt::format("there are more than {} devices", kMostDevices)}}};
      if (result_.bad_lines.size() >= kMostBadLines) {
        first_mention_.clear();  // Their records may well follow.
        break;
      }
    }
    return finish();
  }

 private:
  std::vector<Device>& devices() { return result_.topology.devices; }
  void complain(std::size_t line, std::string problem) { result_.bad_lines.push_back({line, std::move(problem)}); }

  // None if the line is no record; else whether it is whole.
  std::optional<bool> parse_record(std::string_view line) {
    if (consume(line, "# Initiated from node ")) {
      local_guid_ = parse_hex(split(line, ' ').back());
      return std::nullopt;
    }
    if (std::string_view value = line; consume(value, "devid="))
      model_ = static_cast<std::uint16_t>(parse_hex(value).value_or(0));
    if (std::string_view value = line; consume(value, "sysimgguid="))
      system_guid_ = parse_hex(next_word(value)).value_or(0);
    if (line.size() > 1 && line[0] == '[' && line[1] >= '0' && line[1] <= '9' && node_) return parse_cable(line);
    // A terminal's log can lose the tabs: Switch41"S-..."
    const std::size_t letters = std::min(line.find_first_of(" \t0123456789"), line.size());
    const bool has_type = parse_type(line.substr(0, letters)).has_value();
    std::string_view rest = trim(line.substr(letters));
    const std::string_view number = rest.substr(0, rest.find_first_of(" \t\""));
    rest.remove_prefix(number.size());
    if (!has_type || !parse_decimal(number)) return std::nullopt;
    return trim(rest).starts_with('"') ? parse_node(number, rest) : parse_row(line);
  }

  // SW 3 4 0x... 4x EDR - SW 4 2 0x... ( 'near' - 'far' ), or without a link: SW 3 5 0x... 4x ??? 'near'
  bool parse_row(std::string_view line) {
    auto near = take_row_end(line);
    const std::string_view before_names = line.substr(0, line.find('\''));
    const auto names = take_quoted(line, '\'');
    if (!near || !names) return false;
    const auto dash = before_names.find('-');
    if (dash == kNone) {
      near->identity.description = *names;
      port_of(*near);
      return true;
    }
    std::string_view far_text = before_names.substr(dash + 1);
    auto far = take_row_end(far_text);
    constexpr std::string_view kBetween = "' - '";
    const auto between = names->find(kBetween);
    if (!far || between == kNone || trim(line) != ")") return false;
    near->identity.description = names->substr(0, between);
    far->identity.description = names->substr(between + kBetween.size());
    connect(*near, *far, parse_rate(before_names.substr(0, dash)));
    return true;
  }

  // Switch 36 "S-..." # "name" enhanced port 0 lid 3 lmc 0
  bool parse_node(std::string_view port_count, std::string_view line) {
    const auto identity = take_node(line);
    const auto count = parse_port(port_count);
    node_ = WrittenEnd{identity.value_or(Identity{})};
    if (!identity || !count) return false;
    node_->identity.description = take_quoted(line, '"').value_or("");
    node_->lid = take_lid(line);
    defined_[identity->node_guid] = true;
    models_[identity->node_guid] = {std::exchange(model_, 0), std::exchange(system_guid_, 0)};
    for (unsigned number = 1; number <= *count && identity->is_switch(); ++number) {
      port_of({node_->identity, node_->lid, static_cast<std::uint8_t>(number)});
    }
    return true;
  }

  // [1](guid) "S-..."[2] # lid 7 lmc 0 "name" lid 3 4xEDR, where only an HCA gives its own GUID and LID.
  bool parse_cable(std::string_view line) {
    WrittenEnd near = node_.value_or(WrittenEnd{});
    const auto peer = take_port(line, near) ? take_node(line) : std::nullopt;
    WrittenEnd far{peer.value_or(Identity{})};
    if (!peer || !take_port(line, far)) return false;
    if (std::string_view own = line.substr(0, line.find('"')); !near.identity.is_switch()) near.lid = take_lid(own);
    far.identity.description = take_quoted(line, '"').value_or("");
    far.lid = take_lid(line);
    connect(near, far, parse_rate(line));
    first_mention_.try_emplace(peer->node_guid, line_number_);
    return true;
  }

  DeviceIndex index_of(const WrittenEnd& end) {
    const auto [entry, added] = by_guid_.try_emplace(end.identity.guid, static_cast<DeviceIndex>(devices().size()));
    if (added) devices().push_back({end.identity, end.lid});
    return entry->second;
  }

  Port& port_of(const WrittenEnd& end) {
    std::vector<Port>& ports = devices()[index_of(end)].ports;
    const auto place = std::ranges::lower_bound(ports, end.port, {}, &Port::number);
    if (place != ports.end() && place->number == end.port) return *place;
    return *ports.insert(place, {.number = end.port, .state = PortState::down});
  }

  void connect(const WrittenEnd& near, const WrittenEnd& far, LinkRate rate) {
    for (const auto& [end, other] : {std::pair(&near, &far), std::pair(&far, &near)}) {
      const DeviceIndex peer = index_of(*other);
      Port& port = port_of(*end);
      if (port.has_peer() && (port.peer != peer || port.peer_port != other->port)) {
        complain(line_number_, fmt::format("port {} of {} has another peer on an earlier line", end->port,
                                           format_guid(end->identity.guid)));
      }
      if (end == &near || !port.has_peer()) port.rate = rate;
      port.state = PortState::active;
      port.peer = peer;
      port.peer_port = other->port;
    }
  }

  ParsedTopology finish() {
    for (const auto& [guid, line] : first_mention_) {
      if (!defined_[guid])
        complain(line, fmt::format("node {} has no record; is the file cut short?", format_guid(guid)));
    }
    std::ranges::sort(result_.bad_lines, {}, &BadLine::number);
    if (const auto local = by_guid_.find(local_guid_.value_or(0)); local != by_guid_.end()) {
      result_.topology.local_device = local->second;
    }
    for (Device& device : devices()) std::tie(device.model, device.system_guid) = models_[device.node_guid];
    result_.topology.finish();
    return std::move(result_);
  }

  ParsedTopology result_;
  std::size_t line_number_ = 0;
  std::optional<WrittenEnd> node_;  // Whose cables follow.
  std::optional<Guid> local_guid_;
  std::map<Guid, DeviceIndex> by_guid_;
  std::uint16_t model_ = 0;  // These two are of the next node.
  Guid system_guid_ = 0;
  std::map<Guid, std::pair<std::uint16_t, Guid>> models_;  // With their system image GUIDs.
  std::map<Guid, bool> defined_;
  std::map<Guid, std::size_t> first_mention_;
};

}  // namespace

// "src/query_smp.c:197; umad (DR path slid 0; dlid 0; 0,1,5,3 Attr 0x11:0) bad status 110; Connection timed out"
unsigned count_failed_requests(std::string_view text) {
  unsigned count = 0;
  while (!text.empty()) {
    const std::string_view line = next_line(text);
    // NodeInfo and PortInfo. Many healthy devices refuse the vendor's attributes.
    if (line.find("bad status") != kNone && (line.find("Attr 0x11:") != kNone || line.find("Attr 0x15:") != kNone))
      ++count;
  }
  return count;
}

ParsedTopology parse_topology(std::string_view text) { return Parser().parse(text); }

}  // namespace ibx::formats
