// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0
// An InfiniBand adapter that carries MADs only. Its cable is /dev/sim_hca, which sim_cable.c plugs into ibsim,
// so the kernel's own ib_mad and ib_umad stand between a program and the simulator. It exists while that file is open.
#include "sim_hca.h"

#include <linux/kfifo.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>
#include <rdma/ib_verbs.h>

static char* name = "sim_0";
static ushort lid;
static u64 port_guid;
module_param(name, charp, 0644);
module_param(lid, ushort, 0444);
module_param(port_guid, ullong, 0444);

// The default partition is not the first. The tools know only that one, so `partitioned` can admit them too.
enum { FULL_MEMBER = 2, SERVICE_LEVEL = 3 };
static bool partitioned = true;
module_param(partitioned, bool, 0644);

struct sim_device {
  struct ib_device base;
};
struct sim_pd {
  struct ib_pd base;
};
struct sim_ah {
  struct ib_ah base;
  struct rdma_ah_attr attributes;
};
struct sim_cq {
  struct ib_cq base;
  DECLARE_KFIFO_PTR(done, struct ib_wc);
};
struct buffer {
  struct ib_cqe* owner;
  u8* bytes;
};
struct sim_qp {
  struct ib_qp base;
  DECLARE_KFIFO_PTR(buffers, struct buffer);
};

static DEFINE_SPINLOCK(lock);
static DEFINE_KFIFO(outgoing, struct sim_hca_frame, 512);
static DECLARE_WAIT_QUEUE_HEAD(has_outgoing);
static struct sim_device* adapter;
static struct sim_qp* qps[2];

// The one request that the adapter's "firmware" is answering.
static DEFINE_MUTEX(firmware);
static DECLARE_COMPLETION(firmware_answered);
static const struct ib_mad* firmware_request;
static struct ib_mad* firmware_reply;

static bool is_smp(const struct ib_mad_hdr* header) {
  return header->mgmt_class == IB_MGMT_CLASS_SUBN_LID_ROUTED || header->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;
}

static void transmit(const struct sim_hca_frame* frame) {
  kfifo_in_spinlocked(&outgoing, frame, 1, &lock);
  wake_up(&has_outgoing);
}

static void complete_work(struct ib_cq* cq, const struct ib_wc* work) {
  kfifo_in_spinlocked(&container_of(cq, struct sim_cq, base)->done, work, 1, &lock);
  cq->comp_handler(cq, cq->cq_context);
}

static int post_send(struct ib_qp* qp, const struct ib_send_wr* request, const struct ib_send_wr** bad) {
  const struct sim_ah* to = container_of(ud_wr(request)->ah, struct sim_ah, base);
  struct sim_hca_frame frame = {.lid = rdma_ah_get_dlid(&to->attributes)};
  for (int part = 0, at = 0; part < request->num_sge; at += request->sg_list[part++].length) {
    memcpy(frame.mad + at, ib_virt_dma_to_ptr(request->sg_list[part].addr), request->sg_list[part].length);
  }
  // As on a fabric, a MAD gets nowhere with the wrong queue pair, partition or service level.
  const bool is_general = !is_smp((struct ib_mad_hdr*)frame.mad);
  const bool is_admitted =
      ud_wr(request)->pkey_index == FULL_MEMBER && rdma_ah_get_sl(&to->attributes) == SERVICE_LEVEL;
  if (ud_wr(request)->remote_qpn == is_general && (!is_general || is_admitted || !partitioned)) transmit(&frame);
  complete_work(qp->send_cq, &(struct ib_wc){.wr_cqe = request->wr_cqe, .opcode = IB_WC_SEND, .qp = qp});
  return 0;
}

static int post_recv(struct ib_qp* qp, const struct ib_recv_wr* request, const struct ib_recv_wr** bad) {
  const struct buffer buffer = {request->wr_cqe, ib_virt_dma_to_ptr(request->sg_list->addr)};
  return kfifo_in_spinlocked(&container_of(qp, struct sim_qp, base)->buffers, &buffer, 1, &lock) ? 0 : -ENOMEM;
}

static void receive(const struct sim_hca_frame* frame) {
  struct sim_qp* qp = qps[!is_smp((const struct ib_mad_hdr*)frame->mad)];
  struct buffer buffer;
  if (!qp || !kfifo_out_spinlocked(&qp->buffers, &buffer, 1, &lock)) return;
  memcpy(buffer.bytes + sizeof(struct ib_grh), frame->mad, sizeof frame->mad);
  complete_work(qp->base.recv_cq, &(struct ib_wc){.wr_cqe = buffer.owner,
                                                  .opcode = IB_WC_RECV,
                                                  .qp = &qp->base,
                                                  .byte_len = sizeof(struct ib_grh) + sizeof frame->mad,
                                                  .src_qp = qp->base.qp_num,
                                                  .slid = frame->lid,
                                                  .port_num = 1});
}

// The kernel hands over directed SMPs of no hops, and its own reads of counters/ in sysfs.
static int process_mad(struct ib_device* device, int flags, u32 port, const struct ib_wc* work,
                       const struct ib_grh* grh, const struct ib_mad* request, struct ib_mad* reply, size_t* size,
                       u16* pkey_index) {
  if (request->mad_hdr.method != IB_MGMT_METHOD_GET) return IB_MAD_RESULT_SUCCESS;
  struct sim_hca_frame frame = {.lid = request->mad_hdr.mgmt_class == IB_MGMT_CLASS_PERF_MGMT ? lid : 0xffff};
  memcpy(frame.mad, request, sizeof frame.mad);
  guard(mutex)(&firmware);
  reinit_completion(&firmware_answered);
  scoped_guard(spinlock_irqsave, &lock) firmware_request = request, firmware_reply = reply;
  transmit(&frame);
  const bool answered = wait_for_completion_timeout(&firmware_answered, 5 * HZ);
  scoped_guard(spinlock_irqsave, &lock) firmware_request = NULL;
  return answered ? IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY : IB_MAD_RESULT_FAILURE;
}

static bool answer_firmware(const struct ib_mad_hdr* reply) {
  guard(spinlock_irqsave)(&lock);
  const struct ib_mad_hdr* request = firmware_request ? &firmware_request->mad_hdr : NULL;
  if (!request || request->tid != reply->tid || request->mgmt_class != reply->mgmt_class) return false;
  memcpy(firmware_reply, reply, sizeof *firmware_reply);
  complete(&firmware_answered);
  return true;
}

static int query_device(struct ib_device* device, struct ib_device_attr* attributes, struct ib_udata* user) {
  *attributes = (struct ib_device_attr){.kernel_cap_flags = IBK_LOCAL_DMA_LKEY, .max_pkeys = FULL_MEMBER + 1};
  return 0;
}

static int query_port(struct ib_device* device, u32 port, struct ib_port_attr* attributes) {
  *attributes = (struct ib_port_attr){.state = IB_PORT_ACTIVE,
                                      .phys_state = IB_PORT_PHYS_STATE_LINK_UP,
                                      .lid = lid,
                                      .sm_lid = lid,
                                      .sm_sl = SERVICE_LEVEL,
                                      .gid_tbl_len = 1,
                                      .pkey_tbl_len = FULL_MEMBER + 1,
                                      .active_width = IB_WIDTH_4X,
                                      .active_speed = IB_SPEED_EDR};
  return 0;
}

static int get_port_immutable(struct ib_device* device, u32 port, struct ib_port_immutable* fixed) {
  *fixed = (struct ib_port_immutable){.pkey_tbl_len = FULL_MEMBER + 1,
                                      .gid_tbl_len = 1,
                                      .core_cap_flags = RDMA_CORE_PORT_IBA_IB,
                                      .max_mad_size = IB_MGMT_MAD_SIZE};
  return 0;
}

static int query_gid(struct ib_device* device, u32 port, int index, union ib_gid* gid) {
  gid->global.subnet_prefix = cpu_to_be64(0xfe80ULL << 48);
  gid->global.interface_id = cpu_to_be64(port_guid);
  return 0;
}

static int query_pkey(struct ib_device* device, u32 port, u16 index, u16* pkey) {
  *pkey = index == FULL_MEMBER ? IB_DEFAULT_PKEY_FULL : index == 0 ? 0x8001 : IB_DEFAULT_PKEY_PARTIAL;
  return 0;
}

static int create_ah(struct ib_ah* ah, struct rdma_ah_init_attr* init, struct ib_udata* user) {
  container_of(ah, struct sim_ah, base)->attributes = *init->ah_attr;
  return 0;
}

static int query_ah(struct ib_ah* ah, struct rdma_ah_attr* attributes) {
  *attributes = container_of(ah, struct sim_ah, base)->attributes;
  return 0;
}

static int create_cq(struct ib_cq* cq, const struct ib_cq_init_attr* init, struct uverbs_attr_bundle* user) {
  return kfifo_alloc(&container_of(cq, struct sim_cq, base)->done, init->cqe, GFP_KERNEL);
}

static int destroy_cq(struct ib_cq* cq, struct ib_udata* user) {
  kfifo_free(&container_of(cq, struct sim_cq, base)->done);
  return 0;
}

static int poll_cq(struct ib_cq* cq, int most, struct ib_wc* work) {
  return kfifo_out_spinlocked(&container_of(cq, struct sim_cq, base)->done, work, most, &lock);
}

static int create_qp(struct ib_qp* qp, struct ib_qp_init_attr* init, struct ib_udata* user) {
  if (init->qp_type != IB_QPT_SMI && init->qp_type != IB_QPT_GSI) return -EOPNOTSUPP;
  qp->qp_num = init->qp_type == IB_QPT_GSI;
  qps[qp->qp_num] = container_of(qp, struct sim_qp, base);
  return kfifo_alloc(&qps[qp->qp_num]->buffers, init->cap.max_recv_wr, GFP_KERNEL);
}

static int destroy_qp(struct ib_qp* qp, struct ib_udata* user) {
  kfifo_free(&qps[qp->qp_num]->buffers);
  qps[qp->qp_num] = NULL;
  return 0;
}

// The kernel wants these to exist, and the ones for memory regions are never called.
static int nothing_for_pd(struct ib_pd* pd, struct ib_udata* user) { return 0; }
static int destroy_ah(struct ib_ah* ah, u32 flags) { return 0; }
static int modify_qp(struct ib_qp* qp, struct ib_qp_attr* attributes, int mask, struct ib_udata* user) { return 0; }
static int req_notify_cq(struct ib_cq* cq, enum ib_cq_notify_flags flags) { return 0; }
static int dereg_mr(struct ib_mr* mr, struct ib_udata* user) { return 0; }
static struct ib_mr* get_dma_mr(struct ib_pd* pd, int access) { return ERR_PTR(-EOPNOTSUPP); }
static struct ib_mr* reg_user_mr(struct ib_pd* pd, u64 start, u64 length, u64 at, int access, struct ib_udata* user) {
  return ERR_PTR(-EOPNOTSUPP);
}

static const struct ib_device_ops operations = {
    .owner = THIS_MODULE,
    .alloc_pd = nothing_for_pd,
    .create_ah = create_ah,
    .create_cq = create_cq,
    .create_qp = create_qp,
    .dealloc_pd = nothing_for_pd,
    .dereg_mr = dereg_mr,
    .destroy_ah = destroy_ah,
    .destroy_cq = destroy_cq,
    .destroy_qp = destroy_qp,
    .get_dma_mr = get_dma_mr,
    .get_port_immutable = get_port_immutable,
    .modify_qp = modify_qp,
    .poll_cq = poll_cq,
    .post_recv = post_recv,
    .post_send = post_send,
    .process_mad = process_mad,
    .query_ah = query_ah,
    .query_device = query_device,
    .query_gid = query_gid,
    .query_pkey = query_pkey,
    .query_port = query_port,
    .reg_user_mr = reg_user_mr,
    .req_notify_cq = req_notify_cq,
    INIT_RDMA_OBJ_SIZE(ib_ah, sim_ah, base),
    INIT_RDMA_OBJ_SIZE(ib_cq, sim_cq, base),
    INIT_RDMA_OBJ_SIZE(ib_pd, sim_pd, base),
    INIT_RDMA_OBJ_SIZE(ib_qp, sim_qp, base),
};

// Off the opener's thread, since registering already sends MADs, which the opener must carry.
static void add_adapter(struct work_struct* work) {
  adapter = ib_alloc_device(sim_device, base);
  adapter->base.node_type = RDMA_NODE_IB_CA;
  adapter->base.node_guid = cpu_to_be64(port_guid - 1);
  adapter->base.phys_port_cnt = 1;
  adapter->base.num_comp_vectors = 1;
  ib_set_device_ops(&adapter->base, &operations);
  WARN_ON(ib_register_device(&adapter->base, name, NULL));
}
static DECLARE_WORK(adding, add_adapter);

static int plug(struct inode* inode, struct file* file) {
  schedule_work(&adding);
  return 0;
}

static int unplug(struct inode* inode, struct file* file) {
  flush_work(&adding);
  ib_unregister_device(&adapter->base);
  ib_dealloc_device(&adapter->base);
  return 0;
}

static ssize_t read_frame(struct file* file, char __user* to, size_t size, loff_t* offset) {
  struct sim_hca_frame frame;
  if (wait_event_interruptible(has_outgoing, kfifo_out_spinlocked(&outgoing, &frame, 1, &lock))) return -ERESTARTSYS;
  return copy_to_user(to, &frame, sizeof frame) ? -EFAULT : sizeof frame;
}

static ssize_t write_frame(struct file* file, const char __user* from, size_t size, loff_t* offset) {
  struct sim_hca_frame frame;
  if (copy_from_user(&frame, from, sizeof frame)) return -EFAULT;
  if (!answer_firmware((struct ib_mad_hdr*)frame.mad)) receive(&frame);
  return sizeof frame;
}

static const struct file_operations cable_operations = {
    .owner = THIS_MODULE, .open = plug, .release = unplug, .read = read_frame, .write = write_frame};
static struct miscdevice cable = {.minor = MISC_DYNAMIC_MINOR, .name = "sim_hca", .fops = &cable_operations};
module_misc_device(cable);
MODULE_DESCRIPTION("An InfiniBand adapter for tests");
MODULE_LICENSE("GPL");
