#include "infiniband_exporter/sources/host/netlink.h"

#include <linux/genetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

namespace ibx::host::netlink {
namespace {

constexpr std::size_t kReplyBufferSize = 32768;

int on_message(const nlmsghdr* message, void* callback) {
  const auto* payload = static_cast<const std::uint8_t*>(mnl_nlmsg_get_payload(message));
  (*static_cast<const std::function<void(Bytes)>*>(callback))({payload, mnl_nlmsg_get_payload_len(message)});
  return MNL_CB_OK;
}

// 0 if the kernel has no such family.
std::uint16_t id_of_family(const char* name) {
  // Never destroyed: a read that hung may come back while the process exits.
  static auto& mutex = *new std::mutex;
  static auto& ids = *new std::map<std::string, std::uint16_t>{{"nlctrl", GENL_ID_CTRL}};
  if (const std::scoped_lock lock(mutex); ids.contains(name)) return ids[name];
  Message message("nlctrl", CTRL_CMD_GETFAMILY, 0);
  mnl_attr_put_strz(message.header(), CTRL_ATTR_FAMILY_NAME, name);
  std::optional<std::uint16_t> id;
  message.send(NETLINK_GENERIC, [&](Bytes reply) { id = find(reply, CTRL_ATTR_FAMILY_ID).as<std::uint16_t>(); });
  const std::scoped_lock lock(mutex);
  return id ? ids[name] = *id : 0;
}

}  // namespace

std::string Attribute::text() const { return {payload.begin(), std::ranges::find(payload, 0)}; }

std::vector<Attribute> attributes_in(Bytes bytes) {
  std::vector<Attribute> attributes;
  while (!bytes.empty()) {
    const auto* attribute = reinterpret_cast<const nlattr*>(bytes.data());
    if (!mnl_attr_ok(attribute, static_cast<int>(bytes.size()))) break;
    attributes.push_back(
        {mnl_attr_get_type(attribute), bytes.subspan(sizeof(nlattr), mnl_attr_get_payload_len(attribute))});
    bytes = bytes.subspan(std::min<std::size_t>(MNL_ALIGN(mnl_attr_get_len(attribute)), bytes.size()));
  }
  return attributes;
}

Attribute find(Bytes bytes, std::uint16_t type) {
  for (const Attribute& attribute : attributes_in(bytes)) {
    if (attribute.type == type) return attribute;
  }
  return {};
}

Message::Message(std::uint16_t type, std::uint16_t flags) : header_(mnl_nlmsg_put_header(buffer_.data())) {
  header_->nlmsg_type = type;
  header_->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
}

Message::Message(const char* family, std::uint8_t command, std::uint16_t flags) : Message(id_of_family(family), flags) {
  *static_cast<genlmsghdr*>(mnl_nlmsg_put_extra_header(header_, sizeof(genlmsghdr))) = {command, 1, 0};
  reply_header_size_ = sizeof(genlmsghdr);
}

bool Message::send(int bus, const std::function<void(Bytes)>& on_reply) {
  errno = EOPNOTSUPP;
  if (header_->nlmsg_type == 0) return false;
  std::function<void(Bytes)> on_payload = [&](Bytes payload) {
    if (payload.size() >= reply_header_size_) on_reply(payload.subspan(reply_header_size_));
  };
  const std::unique_ptr<mnl_socket, decltype(&mnl_socket_close)> socket(mnl_socket_open2(bus, SOCK_CLOEXEC),
                                                                        mnl_socket_close);
  if (!socket || mnl_socket_bind(socket.get(), 0, MNL_SOCKET_AUTOPID) < 0) return false;
  const timeval timeout{.tv_sec = 2, .tv_usec = 0};
  ::setsockopt(mnl_socket_get_fd(socket.get()), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  if (mnl_socket_sendto(socket.get(), header_, header_->nlmsg_len) < 0) return false;
  std::vector<char> reply(kReplyBufferSize);
  for (int status = MNL_CB_OK; status != MNL_CB_STOP;) {
    const ssize_t length = mnl_socket_recvfrom(socket.get(), reply.data(), reply.size());
    if (length <= 0) return false;
    status = mnl_cb_run(reply.data(), static_cast<std::size_t>(length), 0, 0, on_message, &on_payload);
    if (status == MNL_CB_ERROR) return false;
  }
  return true;
}

}  // namespace ibx::host::netlink
