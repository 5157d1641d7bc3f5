// Preloaded, this answers the dumps of RDMA netlink from files, in place of the kernel. RDMA_REPLIES names their
// folder, and users.py writes them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static __thread FILE* replies;
static __thread int is_rdma;

// A kernel without RDMA has no such bus, so a socket of another one stands in.
struct mnl_socket* mnl_socket_open2(int bus, int flags) {
  is_rdma = bus == NETLINK_RDMA;
  return ((__typeof__(&mnl_socket_open2))dlsym(RTLD_NEXT, "mnl_socket_open2"))(is_rdma ? NETLINK_ROUTE : bus, flags);
}

ssize_t mnl_socket_sendto(const struct mnl_socket* nl, const void* req, size_t siz) {
  const struct nlmsghdr* request = req;
  if (!is_rdma || (request->nlmsg_flags & NLM_F_DUMP) == 0)
    return ((__typeof__(&mnl_socket_sendto))dlsym(RTLD_NEXT, "mnl_socket_sendto"))(nl, req, siz);
  const uint32_t device = mnl_nlmsg_get_payload_len(request) > 0 ? mnl_attr_get_u32(mnl_nlmsg_get_payload(request)) : 0;
  char path[4096];
  (void)snprintf(path, sizeof path, "%s/%u.%u", getenv("RDMA_REPLIES"), RDMA_NL_GET_OP(request->nlmsg_type), device);
  replies = fopen(path, "rbe");
  return replies != NULL ? (ssize_t)siz : -1;
}

// One message at a time. The last is NLMSG_DONE.
ssize_t mnl_socket_recvfrom(const struct mnl_socket* nl, void* buf, size_t siz) {
  if (replies == NULL) return ((__typeof__(&mnl_socket_recvfrom))dlsym(RTLD_NEXT, "mnl_socket_recvfrom"))(nl, buf, siz);
  struct nlmsghdr* header = buf;
  const int is_whole = fread(header, sizeof *header, 1, replies) == 1 && header->nlmsg_len <= siz &&
                       fread(header + 1, header->nlmsg_len - sizeof *header, 1, replies) == 1;
  if (!is_whole || header->nlmsg_type == NLMSG_DONE) {
    (void)fclose(replies);
    replies = NULL;
  }
  return is_whole ? (ssize_t)header->nlmsg_len : -1;
}
