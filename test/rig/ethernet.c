// Preloaded, this answers the netlink requests about Ethernet ports from files, in place of the kernel.
// ETHERNET_PORTS names a directory that has a folder for each interface. ethernet.py writes the files.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/dcbnl.h>
#include <linux/ethtool_netlink.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { kEthtoolFamily = 1000, kRoom = 2048 };

static __thread char answer[kRoom];
static __thread size_t answer_size;

static const struct nlattr* find(const void* start, size_t size, int type) {
  const struct nlattr* attr = NULL;
  mnl_attr_for_each_payload((void*)start, size) {
    if (mnl_attr_get_type(attr) == type) return attr;
  }
  return NULL;
}

// Both kinds of request have four bytes before their attributes.
static const struct nlattr* attribute_of(const struct nlmsghdr* request, int type) {
  return find(mnl_nlmsg_get_payload_offset(request, 4), mnl_nlmsg_get_payload_len(request) - 4, type);
}

// Returns the size, or -1 without such a file.
static long load(const char* netdev, const char* name, void* bytes) {
  char path[kRoom];
  (void)snprintf(path, sizeof path, "%s/%s/%s", getenv("ETHERNET_PORTS"), netdev, name);
  FILE* file = fopen(path, "rbe");
  if (file == NULL) return -1;
  const size_t size = fread(bytes, 1, kRoom / 2, file);
  (void)fclose(file);
  return (long)size;
}

static int add_attributes(struct nlmsghdr* reply, const char* netdev, const char* name) {
  const long size = load(netdev, name, mnl_nlmsg_get_payload_tail(reply));
  if (size < 0) return EOPNOTSUPP;
  reply->nlmsg_len += size;
  return 0;
}

static int add_module_memory(struct nlmsghdr* reply, const char* netdev, const struct nlmsghdr* request) {
  char name[32];
  char page[kRoom / 2];
  (void)snprintf(name, sizeof name, "page%02x", mnl_attr_get_u8(attribute_of(request, ETHTOOL_A_MODULE_EEPROM_PAGE)));
  const unsigned offset = mnl_attr_get_u32(attribute_of(request, ETHTOOL_A_MODULE_EEPROM_OFFSET));
  const unsigned length = mnl_attr_get_u32(attribute_of(request, ETHTOOL_A_MODULE_EEPROM_LENGTH));
  const long size = load(netdev, name, page);
  if (size < offset + length) return size < 0 ? EINVAL : EIO;
  mnl_attr_put(reply, ETHTOOL_A_MODULE_EEPROM_DATA, length, page + offset);
  return 0;
}

// Returns the error number, or -1 if the request is the kernel's to answer.
static int fill(struct nlmsghdr* reply, int bus, const struct nlmsghdr* request) {
  if (bus == NETLINK_ROUTE && request->nlmsg_type == RTM_GETDCB)
    return add_attributes(reply, mnl_attr_get_str(attribute_of(request, DCB_ATTR_IFNAME)), "dcb");
  if (bus != NETLINK_GENERIC) return -1;
  if (request->nlmsg_type == GENL_ID_CTRL &&
      strcmp(mnl_attr_get_str(attribute_of(request, CTRL_ATTR_FAMILY_NAME)), ETHTOOL_GENL_NAME) == 0) {
    mnl_attr_put_u16(reply, CTRL_ATTR_FAMILY_ID, kEthtoolFamily);
    return 0;
  }
  if (request->nlmsg_type != kEthtoolFamily) return -1;
  const struct nlattr* header = attribute_of(request, ETHTOOL_A_FEC_HEADER);
  const char* netdev =
      mnl_attr_get_str(find(mnl_attr_get_payload(header), mnl_attr_get_payload_len(header), ETHTOOL_A_HEADER_DEV_NAME));
  const unsigned command = ((const struct genlmsghdr*)mnl_nlmsg_get_payload(request))->cmd;
  if (command == ETHTOOL_MSG_MODULE_EEPROM_GET) return add_module_memory(reply, netdev, request);
  return add_attributes(reply, netdev, command == ETHTOOL_MSG_FEC_GET ? "fec" : "state");
}

ssize_t mnl_socket_sendto(const struct mnl_socket* nl, const void* req, size_t siz) {
  int bus = 0;
  socklen_t size = sizeof bus;
  getsockopt(mnl_socket_get_fd(nl), SOL_SOCKET, SO_PROTOCOL, &bus, &size);
  struct nlmsghdr* reply = mnl_nlmsg_put_header(answer);
  reply->nlmsg_type = ((const struct nlmsghdr*)req)->nlmsg_type;
  mnl_nlmsg_put_extra_header(reply, 4);
  const int error = fill(reply, bus, req);
  if (error < 0) return ((__typeof__(&mnl_socket_sendto))dlsym(RTLD_NEXT, "mnl_socket_sendto"))(nl, req, siz);
  answer_size = error == 0 ? reply->nlmsg_len : 0;
  struct nlmsghdr* end = mnl_nlmsg_put_header(answer + answer_size);
  end->nlmsg_type = NLMSG_ERROR;
  ((struct nlmsgerr*)mnl_nlmsg_put_extra_header(end, sizeof(struct nlmsgerr)))->error = -error;
  answer_size += end->nlmsg_len;
  return (ssize_t)siz;
}

ssize_t mnl_socket_recvfrom(const struct mnl_socket* nl, void* buf, size_t siz) {
  if (answer_size == 0)
    return ((__typeof__(&mnl_socket_recvfrom))dlsym(RTLD_NEXT, "mnl_socket_recvfrom"))(nl, buf, siz);
  const size_t size = answer_size;
  answer_size = 0;
  memcpy(buf, answer, size);
  return (ssize_t)size;
}
