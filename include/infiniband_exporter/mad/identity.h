#pragma once

#include "infiniband_exporter/mad/attributes.h"
#include "infiniband_exporter/mad/channel.h"

namespace ibx::mad {

// Replies by LID carry no GUID, so what came from a device counts only once this says `answered`. `ask` takes a
// Request and gives a Task<Reply>.
template <class Ask>
Task<Contact> confirm_lid(const Topology& topology, const Device& device, Ask ask) {
  Reply reply = co_await ask(Request::smp_to(topology, device, IB_ATTR_NODE_INFO));
  bool is_ours = reply.ok() && field64(reply.data, IB_NODE_PORT_GUID_F) == device.guid;
  if (is_ours && topology.local_port.is_split()) {  // A directed route proves nothing about the LID.
    const unsigned port = device.is_switch() ? 0 : device.ports.front().number;
    reply = co_await ask(Request::smp_to(topology, device, IB_ATTR_PORT_INFO, port));
    is_ours = reply.ok() && field(reply.data, IB_PORT_LID_F) == device.lid;
  }
  if (is_ours) co_return Contact::answered;
  if (reply.timed_out()) co_return Contact::silent;
  co_return reply.ok() ? Contact::wrong_device : Contact::unknown;
}

}  // namespace ibx::mad
