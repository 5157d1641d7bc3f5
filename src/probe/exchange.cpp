#include "infiniband_exporter/probe/exchange.h"

#include <algorithm>
#include <random>
#include <thread>

#include "infiniband_exporter/probe/connection.h"

namespace ibx::probe {
namespace {

// Each of InfiniBand's MTUs is a size, so that the first to be lost tells how much a hop lets through.
constexpr std::array<std::size_t, 7> kSizes{64, 256, 512, 1024, 2048, 4096, kLargestMessage};
constexpr int kEchoesOfASize = 3;
constexpr int kNobodyListens = 8;  // IB_CM_REJ_INVALID_SERVICE_ID
// The kernel repeats a lost request only after more than 4 s, so a new connection is tried before that.
constexpr Duration kFirstTimeout = 1s;
// The kernel misses an answer to ARP that comes very soon, and then looks again only at its limit.
constexpr int kNeighbourMilliseconds = 300;
constexpr int kRouteMilliseconds = 2000;
constexpr Duration kPauseWhenBusy = 100ms;
constexpr Duration kSignOfLoss = 500ms;
constexpr std::size_t kFitsAnyHop = 1024;  // With its headers, in Ethernet's usual 1,500 bytes.
constexpr unsigned kRoomForHeaders = 104;  // Which gives the customary 4200.
constexpr std::uint64_t kOut = 0;
constexpr std::uint64_t kIn = 1;

using Step = tl::expected<void, Failure>;

tl::unexpected<Failure> failed(Stage stage, std::string cause, std::string advice, bool is_inconclusive = false) {
  return tl::unexpected(Failure{stage, std::move(cause), std::move(advice), is_inconclusive});
}

Stage stage_of(std::size_t bytes) { return bytes == kSizes.front() ? Stage::small : Stage::large; }

// librdmacm reports a device that it may not open as one that has no such address.
Step unless_a_device_is_closed(tl::unexpected<Failure> otherwise) {
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices(ibv_get_device_list(nullptr),
                                                                     ibv_free_device_list);
  for (ibv_device** device = devices.get(); device != nullptr && *device != nullptr; ++device) {
    ibv_context* context = ibv_open_device(*device);
    if (context == nullptr)
      return tl::unexpected(
          cannot_probe(Stage::resolve, {fmt::format("cannot open {}: {}", (*device)->name, errno_text(errno))}));
    ibv_close_device(context);
  }
  return otherwise;
}

class Exchange {
 public:
  Exchange(const Destination& destination, Time deadline, Outcome& outcome)
      : destination_(destination), deadline_(deadline), outcome_(outcome) {}

  Step run(const std::function<void()>& before_sending) {
    auto channel = open_channel();
    if (!channel) return tl::unexpected(cannot_probe(Stage::resolve, channel.error()));
    channel_ = std::move(*channel);
    if (Step resolved = resolve(); !resolved) return resolved;
    before_sending();
    if (Step connected = connect(); !connected) return connected;
    for (const std::size_t bytes : kSizes) {
      outcome_.sizes.push_back({bytes});
      Duration fastest = Duration::max();
      for (int round = 0; round < kEchoesOfASize; ++round) {
        if (Step echoed = echo(bytes, fastest); !echoed) return echoed;
      }
      outcome_.sizes.back().round_trip = fastest;
    }
    return {};
  }

  std::optional<unsigned> gid_index() const { return gid_index_; }

 private:
  std::optional<CmEvent> next_event(Time until) {
    for (std::array<pollfd, 1> watched{{{channel_->fd, POLLIN, 0}}};; wait_for_any(watched, until)) {
      if (auto event = take_event(channel_); event || Steady::now() >= until) return event;
    }
  }

  // The errno of a step of resolving that has just been started with this result, or 0.
  int await(int started, rdma_cm_event_type wanted) {
    if (started != 0) return errno;
    const auto event = next_event(deadline_);
    if (!event) return ETIMEDOUT;
    if (event->type == wanted) return 0;
    return event->status < 0 ? -event->status : EIO;
  }

  Step resolve() {
    auto created = create_id(channel_);
    if (!created) return tl::unexpected(cannot_probe(Stage::resolve, created.error()));
    rdma_cm_id* id = connection_.emplace(std::move(*created)).id();
    if (std::uint8_t tos = destination_.tos.value_or(0);
        destination_.tos && rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos) != 0)
      return tl::unexpected(cannot_probe(Stage::resolve, {"cannot set the ToS: " + errno_text(errno)}));
    sockaddr_storage source = destination_.source.value_or(Address{}).to_socket();
    sockaddr_storage target = destination_.target.to_socket();
    if (destination_.source && rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&source)) != 0) {
      return unless_a_device_is_closed(
          failed(Stage::resolve,
                 fmt::format("{} is not an address of an RDMA device of this host", destination_.source->host()),
                 "Compare `ip address` with `rdma link`."));
    }
    sockaddr* const from = destination_.source ? reinterpret_cast<sockaddr*>(&source) : nullptr;
    int error = ETIMEDOUT;
    while (error == ETIMEDOUT && Steady::now() < deadline_)
      error = await(rdma_resolve_addr(id, from, reinterpret_cast<sockaddr*>(&target), kNeighbourMilliseconds),
                    RDMA_CM_EVENT_ADDR_RESOLVED);
    if (error != 0) {
      if (error == ETIMEDOUT)
        return failed(Stage::resolve, "neither the target nor a gateway to it answers ARP or neighbour discovery",
                      "Check the address, that the target is up, and the VLAN and the link at both ends.");
      return unless_a_device_is_closed(failed(
          Stage::resolve,
          fmt::format("there is no route to {} over an RDMA device ({})", destination_.target.host(),
                      errno_text(error)),
          fmt::format("Aim at the target's address on the RDMA network. `ip route get {}` must name an interface that "
                      "`rdma link` shows.",
                      destination_.target.host())));
    }
    outcome_.source = Address::from(*rdma_get_local_addr(id)).host();
    outcome_.device = id->verbs->device->name;
    outcome_.port = id->port_num;
    if (error = await(rdma_resolve_route(id, kRouteMilliseconds), RDMA_CM_EVENT_ROUTE_RESOLVED); error != 0)
      return failed(Stage::resolve, fmt::format("there is no path to the target ({})", errno_text(error)),
                    "On InfiniBand, check the subnet manager, and that both ends are in one partition.");
    if (const ibv_sa_path_rec* path = id->route.path_rec) {
      outcome_.mtu = 128U << path->mtu;
      outcome_.tos = path->traffic_class;
    }
    return {};
  }

  Step connect() {
    const Time started = Steady::now();
    for (Duration timeout = kFirstTimeout;; timeout *= 2) {
      if (const auto queues = connection_->create_queues(2); !queues)
        return tl::unexpected(cannot_probe(Stage::connect, queues.error()));
      rdma_conn_param parameters = connection_parameters();
      if (rdma_connect(connection_->id(), &parameters) != 0)
        return failed(Stage::connect, "this host cannot send the request: " + errno_text(errno),
                      "Run `infiniband_exporter check` here.");
      const auto event = next_event(std::min(deadline_, Steady::now() + timeout));
      if (event && event->type == RDMA_CM_EVENT_ESTABLISHED && event->text == kGreeting) break;
      const bool is_busy = event && event->text == kBusy;
      if ((event && !is_busy) || Steady::now() + 2 * kPauseWhenBusy >= deadline_) return explain(event);
      if (is_busy) std::this_thread::sleep_for(kPauseWhenBusy);
      if (is_busy) timeout /= 2;
      if (!resolve()) return explain(event);
    }
    outcome_.connect_time = Steady::now() - started;
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    if (ibv_query_qp(connection_->id()->qp, &attributes, IBV_QP_AV, &initial) == 0)
      gid_index_ = attributes.ah_attr.grh.sgid_index;
    return {};
  }

  Step explain(const std::optional<CmEvent>& event) const {
    constexpr Stage kStage = Stage::connect;
    if (!event || event->type == RDMA_CM_EVENT_UNREACHABLE)
      return failed(kStage, "the target does not answer at all",
                    "If ping works, look for a firewall or an ACL that drops UDP port 4791, for ends that use "
                    "different versions of "
                    "RoCE, and for a target without an RDMA device at this address.");
    if (event->text == kNotAllowed)
      return failed(kStage, fmt::format("the target refuses probes from {}", outcome_.source),
                    "Add this network to its --probe.allow.");
    if (event->text == kBusy) return failed(kStage, "the target is busy with other probes", "Try again.", true);
    if (event->text == kCannotAccept) return failed(kStage, "the target cannot open a connection", "Its log says why.");
    if (event->type == RDMA_CM_EVENT_REJECTED && (event->status == kNobodyListens || event->status == -ECONNREFUSED))
      return failed(kStage, fmt::format("the target answers, but nobody listens at port {}", destination_.target.port),
                    "Start the exporter there with --probe.listen-address and --probe.allow.");
    if (event->type == RDMA_CM_EVENT_ESTABLISHED)
      return failed(kStage, fmt::format("another program listens at port {}", destination_.target.port),
                    "Aim at the port of the target's --probe.listen-address.");
    return failed(kStage,
                  fmt::format("the connection failed with {}, status {}", rdma_event_str(event->type), event->status),
                  "Check the port, and that both ends have the same MTU.");
  }

  Step echo(std::size_t bytes, Duration& fastest) {
    const auto sent = connection_->buffer(kOut).first(bytes);
    std::ranges::generate(sent, [this] { return static_cast<std::uint8_t>(noise_()); });
    const auto closed = [&] {
      return failed(stage_of(bytes), "the connection was closed midway",
                    "See whether the target's exporter or link went down, and try again.");
    };
    const auto lost = [&] { return tl::unexpected(explain_loss(outcome_, bytes, fastest != Duration::max())); };
    const Time started = Steady::now();
    if (!connection_->receive(kIn) || !connection_->send(kOut, bytes)) return closed();
    std::array<pollfd, 2> watched{{{connection_->completion_fd(), POLLIN, 0}, {channel_->fd, POLLIN, 0}}};
    for (int open = 2; open > 0;) {
      wait_for_any(watched, deadline_);
      for (const ibv_wc& done : connection_->take_completions()) {
        if (done.status == IBV_WC_RETRY_EXC_ERR) return lost();
        if (done.status == IBV_WC_WR_FLUSH_ERR) return closed();
        if (done.status != IBV_WC_SUCCESS)
          return failed(stage_of(bytes),
                        fmt::format("a message of {} bytes failed: {}", bytes, ibv_wc_status_str(done.status)),
                        "Check that both ends have the same MTU.");
        --open;
        if (done.wr_id != kIn) continue;
        fastest = std::min(fastest, Steady::now() - started);
        if (!std::ranges::equal(sent, connection_->buffer(kIn).first(done.byte_len)))
          return failed(stage_of(bytes), fmt::format("a message of {} bytes came back changed", bytes),
                        "The links' checksums would have caught a cable, so suspect an adapter, its PCIe link or "
                        "memory, at either end.");
      }
      const bool has_hung_up = watched[1].revents != 0 && take_event(channel_);
      if (open == 0 || (!has_hung_up && Steady::now() < deadline_)) continue;
      // The responder also hangs up when its echo cannot get through, but only after its retries.
      if (Steady::now() - started >= kSignOfLoss) return lost();
      return has_hung_up ? closed() : out_of_time(bytes);
    }
    return {};
  }

  static tl::unexpected<Failure> out_of_time(std::size_t bytes) {
    return failed(stage_of(bytes), "the time ran out while echoes were still coming back",
                  "The path is slow or loses packets. Raise --probe.timeout where the probe is made, to see the rest.",
                  true);
  }

  const Destination& destination_;
  const Time deadline_;
  Outcome& outcome_;
  Channel channel_;
  std::optional<Connection> connection_;
  std::optional<unsigned> gid_index_;
  std::mt19937 noise_{std::random_device()()};
};

}  // namespace

Failure cannot_probe(Stage stage, const Error& error) {
  return {stage, error.message,
          "The probe needs /dev/infiniband/rdma_cm, a uverbs device and locked memory. Under systemd, probe.conf "
          "grants them.",
          true};
}

Failure explain_loss(const Outcome& outcome, std::size_t bytes, bool has_come_back_before) {
  std::size_t passed = 0;
  for (const Echo& echo : outcome.sizes) passed = echo.round_trip ? echo.bytes : passed;
  if (has_come_back_before || (passed > 0 && bytes <= kFitsAnyHop)) {
    return {
        stage_of(bytes), fmt::format("echoes came back, and then stopped at {} bytes", bytes),
        "That is loss or a stall, and not the MTU. Look at PFC and the errors on the way, and at the target's load."};
  }
  if (passed == 0) {
    return {Stage::small, fmt::format("it connects, but even {} bytes do not come back", bytes),
            "Look for a switch that drops or pauses this traffic class, and for a target that hangs."};
  }
  if (outcome.mtu && passed >= *outcome.mtu) {
    return {Stage::large, fmt::format("packets of the full MTU pass, but a message of {} bytes is lost", bytes),
            "That is heavy loss, and not the MTU. Look at PFC, ECN and the errors on the way."};
  }
  return {Stage::large, fmt::format("sizes above {} bytes are lost, so a hop's MTU is too small", passed),
          fmt::format("Raise the MTU of every switch port and router on the way, and of the target, to at least {}.",
                      outcome.mtu ? std::to_string(*outcome.mtu + kRoomForHeaders) : "this host's")};
}

std::optional<unsigned> exchange(const Destination& destination, Time deadline, Outcome& outcome,
                                 const std::function<void()>& before_sending) {
  Exchange attempt(destination, deadline, outcome);
  if (Step step = attempt.run(before_sending); !step) outcome.failure = std::move(step.error());
  return attempt.gid_index();
}

}  // namespace ibx::probe
