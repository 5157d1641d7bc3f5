#pragma once

#include <functional>
#include <map>
#include <random>

#include "infiniband_exporter/mad/request.h"

// A small fabric whose truth is known, behind the seams for MADs and for discovery.
namespace ibx::simulation {

using NodeIndex = std::size_t;

struct Socket {
  NodeIndex node = 0;
  std::uint8_t port = 0;

  auto operator<=>(const Socket&) const = default;
};

struct PortCounters {
  std::uint64_t errors = 0;
  std::uint64_t downs = 0;
  std::uint64_t discards = 0;
  bool is_stuck = false;  // Its narrow counter of symbol errors.
};

struct Node {
  bool is_switch() const { return ports > 1; }

  std::string name{};
  std::uint8_t ports = 1;
  Guid guid = 0;
  Lid lid = 0;  // 0 until a manager has seen it.
  bool is_on = true;
  bool ignores_perfmgt = false;
  bool ignores_port_info = false;
  bool is_old_model = false;  // It runs at QDR at best.
  std::optional<SmState> manager{};
  std::uint16_t p_key = Partition::kDefault;
  Lid lost_route = 0;  // It keeps no entry for this LID, whatever the manager writes.
  bool is_hot = false;
  std::map<NodeIndex, std::uint8_t> detours{};  // The exit port for some nodes, in place of the manager's choice.
  std::map<std::uint8_t, PortCounters> counters{};
  std::map<Lid, std::uint8_t> table{};
};

struct Cable {
  std::array<Socket, 2> ends{};  // The first is at a switch.
  unsigned serial = 0;
  bool is_plugged = true;
  bool is_noisy = false;
  bool is_dim = false;
  bool is_narrow = false;
  bool flaps = false;
  bool corrupts_bits = false;  // FEC hides that from the port counters.
  bool is_congested = false;
  bool fades = false;
  bool garbles_registers = false;
  std::size_t bad_end = 0;  // Where its errors, its discards and its weak light are seen.
  double microwatts = 900;  // At that end, unless it is dim.
  std::uint64_t lost_bits = 0;
  unsigned times_down = 0;
  bool was_up = true;
  bool is_active = true;  // A manager has seen it since it came up.
};

class Model {
 public:
  // Two spines and three leaves. The first leaf has our own host and the standby manager's. Each of the other two is
  // one rail of the compute hosts.
  static constexpr NodeIndex kSwitches = 5;
  static constexpr NodeIndex kOwnLeaf = 2;
  static constexpr NodeIndex kOwnHost = 5;
  static constexpr NodeIndex kStandbyHost = 6;
  static constexpr NodeIndex kFirstRail = 7;
  static constexpr unsigned kComputeHosts = 5;
  static constexpr std::uint8_t kSwitchPorts = 8;
  static constexpr std::size_t kMostCables = 32;  // Up to here, a reference to a cable stays good.

  explicit Model(unsigned seed);

  NodeIndex add_node(std::string name, std::uint8_t ports);
  void connect(Socket first, Socket second) { cables.push_back({{first, second}, ++last_serial}); }

  // A further leaf, with an adapter of each compute host. That makes enough similar hosts and leaves to compare.
  void add_third_rail();
  PortCounters& counters_at(Socket socket) { return nodes[socket.node].counters[socket.port]; }
  // Bad cables count errors meanwhile.
  void pass(Duration duration);

  bool is_up(const Cable& cable) const;
  bool is_crossed(const Cable& cable) const;  // It joins a compute host's adapter to the other rail's leaf.
  const Cable* cable_at(Socket socket) const;
  std::optional<Socket> peer_of(Socket socket) const;  // Over a link that is up.
  // From our own host, over links that are up.
  std::vector<bool> find_reachable() const;
  std::optional<NodeIndex> master() const;

  // Call after each change. It counts the links that have gone down.
  void count_downs();
  void bounce(Cable& cable, unsigned times);
  void give_new_guid(Node& node);
  // What the subnet manager does after a change: LIDs, active links and routes. Without a master, nothing.
  void run_manager();

  Result<Topology> discover() const;
  // None if the request or its reply is lost.
  std::optional<mad::Mad> answer(const mad::MadAddress& to, const mad::Mad& request);

  std::vector<Node> nodes;
  std::vector<Cable> cables;
  unsigned last_serial = 0;
  std::optional<Lid> table_top;  // LinearFDBTop of every switch, if it is not the highest LID.
  Duration age = 1h;             // Since the devices cleared their counts of bits.
  unsigned loss_percent = 0;
  std::optional<unsigned> mads_until_manager_runs;

 private:
  using Attribute = std::array<std::uint8_t, 64>;

  void route_to(NodeIndex target);
  std::optional<Socket> forward(NodeIndex from, Lid lid) const;
  std::optional<Socket> destination_of(const mad::MadAddress& to, const mad::Mad& request) const;
  Attribute port_info(Socket socket) const;
  std::uint16_t answer_smp(Socket at, std::uint16_t attribute, std::uint32_t modifier, std::uint8_t* data) const;
  std::uint16_t answer_perfmgt(NodeIndex node, std::uint16_t attribute, std::uint8_t* data);
  std::uint16_t answer_vendor(NodeIndex node, std::uint32_t register_id, std::uint8_t* data) const;
  std::uint16_t answer_for_bits(Socket socket, std::uint8_t* data) const;
  std::uint16_t answer_for_module(Socket socket, std::uint8_t* data) const;

  std::minstd_rand chance_;
  Guid last_guid_ = 0;
  Lid last_lid_ = 0;
};

using Tamper = std::function<void(const mad::Mad& request, std::optional<mad::Mad>& reply)>;
mad::TransportFactory transports_to(Model& model, const Tamper& tamper = {});

}  // namespace ibx::simulation
