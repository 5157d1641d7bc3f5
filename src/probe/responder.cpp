#include "infiniband_exporter/probe/responder.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <list>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/probe/connection.h"

namespace ibx::probe {
namespace {

constexpr std::ptrdiff_t kMostOfOnePeer = 4;
constexpr unsigned kMostMessages = 64;
constexpr unsigned kEchoSlots = 4;  // So that a receive is posted even while some acknowledgements are late.
constexpr Duration kLongestSilence = 5s;
constexpr Duration kLongestSession = 20s;
constexpr Duration kShortestSession = 50ms;  // Its place stays taken that long, which bounds the rate of connections.
constexpr Duration kListenAgainAfter = 5s;

struct Session {
  // False once it should be closed.
  bool echo() {
    for (const ibv_wc& done : connection->take_completions()) {
      if (done.status != IBV_WC_SUCCESS) return false;
      const bool goes_on = done.opcode == IBV_WC_RECV
                               ? ++messages <= kMostMessages && connection->send(done.wr_id, done.byte_len)
                               : connection->receive(done.wr_id);
      if (!goes_on) return false;
      ends = std::min(Steady::now() + kLongestSilence, began + kLongestSession);
    }
    return true;
  }

  void close() {
    connection.reset();
    ends = began + kShortestSession;
  }

  Address peer;
  std::unique_ptr<Connection> connection;
  Time began = Steady::now();
  Time ends = began + kLongestSilence;
  unsigned messages = 0;
};

}  // namespace

class Responder::Loop {
 public:
  Loop(Responder& owner, Address address, std::vector<Network> allowed)
      : owner_(owner), address_(address), allowed_(std::move(allowed)) {}

  void run() {
    for (bool stopping = false; !stopping;) {
      if (!listener_ && Steady::now() >= next_try_) try_to_listen();
      std::vector<pollfd> watched{{owner_.stop_.get(), POLLIN, 0}, {channel_ ? channel_->fd : -1, POLLIN, 0}};
      Time wake = listener_ ? Time::max() : next_try_;
      for (const Session& session : sessions_) {
        if (session.connection) watched.push_back({session.connection->completion_fd(), POLLIN, 0});
        wake = std::min(wake, session.ends);
      }
      wait_for_any(watched, wake);
      stopping = watched[0].revents != 0;
      for (Session& session : sessions_) {
        if (session.connection && !session.echo()) session.close();
      }
      std::erase_if(sessions_, [](const Session& session) { return session.ends <= Steady::now(); });
      // One at a time, so that a flood of requests cannot starve the echoes.
      if (const auto event = watched[1].revents != 0 ? take_event(channel_) : std::nullopt) handle(*event);
    }
  }

 private:
  void try_to_listen() {
    const Result<> result = listen();
    cannot_listen_.report(result ? "" : result.error().message + "; under systemd, the unit needs probe.conf");
    owner_.is_listening_ = result.has_value();
    next_try_ = Steady::now() + kListenAgainAfter;
  }

  Result<> listen() {
    if (!channel_) {
      auto channel = open_channel();
      if (!channel) return fail(channel.error());
      channel_ = std::move(*channel);
    }
    auto id = create_id(channel_);
    if (!id) return fail(id.error());
    int ipv6_only = 0;
    if (!address_.is_ipv4())
      rdma_set_option(id->get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &ipv6_only, sizeof ipv6_only);
    sockaddr_storage socket = address_.to_socket();
    if (rdma_bind_addr(id->get(), reinterpret_cast<sockaddr*>(&socket)) != 0 ||
        rdma_listen(id->get(), kMostConnections) != 0)
      return fail("cannot listen at {} on an RDMA device: {}", address_.text(), errno_text(errno));
    listener_ = std::move(*id);
    return {};
  }

  void handle(const CmEvent& event) {
    if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
      auto connection = std::make_unique<Connection>(Id(event.id));
      const Address peer = Address::from(*rdma_get_peer_addr(event.id));
      const std::string_view refusal = event.text == kGreeting ? accept(*connection, peer) : kCannotAccept;
      if (refusal.empty()) {
        sessions_.push_back({peer, std::move(connection)});
      } else {
        log::debug("refused a probe", {{"peer", peer.host()}, {"reason", std::string(refusal)}});
        rdma_reject(event.id, refusal.data(), static_cast<std::uint8_t>(refusal.size()));
      }
    } else if (event.id == listener_.get()) {  // Its device is going, or its address has moved.
      listener_.reset();
      owner_.is_listening_ = false;
    } else if (event.type != RDMA_CM_EVENT_ESTABLISHED) {
      for (Session& session : sessions_) {
        if (session.connection && session.connection->id() == event.id) session.close();
      }
    }
  }

  // Returns the refusal, if any.
  std::string_view accept(Connection& connection, const Address& peer) {
    if (!is_within(allowed_, peer)) return kNotAllowed;
    const auto of_this_peer =
        std::ranges::count(sessions_, peer.bytes, [](const Session& session) { return session.peer.bytes; });
    if (sessions_.size() >= kMostConnections || of_this_peer >= kMostOfOnePeer) return kBusy;
    const Result<> opened = connection.create_queues(kEchoSlots).and_then([&]() -> Result<> {
      for (unsigned slot = 0; slot < kEchoSlots; ++slot) {
        if (!connection.receive(slot)) return fail("cannot post a receive");
      }
      rdma_conn_param parameters = connection_parameters();
      if (rdma_accept(connection.id(), &parameters) != 0) return fail("{}", errno_text(errno));
      return {};
    });
    cannot_accept_.report(opened ? "" : opened.error().message);
    return opened ? "" : kCannotAccept;
  }

  Responder& owner_;
  const Address address_;
  const std::vector<Network> allowed_;
  Channel channel_;
  Id listener_;
  std::list<Session> sessions_;
  Time next_try_{};
  log::Condition cannot_listen_{"cannot answer RDMA probes", "RDMA probes are answered now"};
  log::Condition cannot_accept_{"cannot accept an RDMA probe", "RDMA probes are accepted again"};
};

Result<std::unique_ptr<Responder>> Responder::start(const std::string& listen_address, std::vector<Network> allowed) {
  const auto addresses = HostPort::parse(listen_address).and_then([](HostPort place) {
    if (place.host.empty()) place.host = "::";
    return place.look_up();
  });
  if (!addresses) return fail("--probe.listen-address: {}", addresses.error().message);
  std::unique_ptr<Responder> responder(new Responder());
  responder->stop_ = Descriptor(::eventfd(0, EFD_CLOEXEC));
  if (!responder->stop_) return fail("cannot start the probe's responder: {}", errno_text(errno));
  responder->thread_ =
      std::thread([loop = std::make_unique<Loop>(*responder, addresses->front(), std::move(allowed))] { loop->run(); });
  ::pthread_setname_np(responder->thread_.native_handle(), "responder");
  return responder;
}

Responder::~Responder() {
  if (!thread_.joinable()) return;
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

}  // namespace ibx::probe
