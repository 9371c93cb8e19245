package ibv

// The structures of <infiniband/verbs.h> and <rdma/rdma_cma.h> on a 64-bit system.
// A tag names the member in C. Those that are not exported are only the start of
// C's, and are never made here.

type device struct {
	_         [2]uintptr
	_         int32
	transport int32    `c:"transport_type"`
	name      [64]byte `c:"name"`
}

type context struct {
	device      uintptr `c:"device"`
	_           [11]function
	pollCQ      function `c:"ops.poll_cq"`
	notifyCQ    function `c:"ops.req_notify_cq"`
	_           [7]function
	postSRQRecv function `c:"ops.post_srq_recv"`
	_           [4]function
	postSend    function `c:"ops.post_send"`
	_           [6]function
	commandFD   int32 `c:"cmd_fd"`
	asyncFD     int32 `c:"async_fd"`
}

type compChannel struct {
	_  uintptr
	fd int32 `c:"fd"`
}

type memoryRegion struct {
	_    [4]uintptr
	_    uint32
	lkey uint32 `c:"lkey"`
	rkey uint32 `c:"rkey"`
}

type queuePair struct {
	_      [6]uintptr
	_      uint32
	number uint32 `c:"qp_num"`
}

type eventChannel struct {
	fd int32 `c:"fd"`
}

type cmID struct {
	context Context `c:"verbs"`
}

type cmEvent struct {
	id     ID `c:"id"`
	_      uintptr
	kind   EventKind `c:"event"`
	status int32     `c:"status"`
	param  ConnParam `c:"param.conn"`
}

// SGE is ibv_sge.
type SGE struct {
	Addr   uint64 `c:"addr"`
	Length uint32 `c:"length"`
	Key    uint32 `c:"lkey"`
}

// SendWR is ibv_send_wr.
type SendWR struct {
	ID     uint64  `c:"wr_id"`
	Next   uintptr `c:"next"`
	List   uintptr `c:"sg_list"`
	Count  int32   `c:"num_sge"`
	Opcode uint32  `c:"opcode"`
	Flags  uint32  `c:"send_flags"`
	_      uint32
	Remote uint64 `c:"wr.rdma.remote_addr wr.ud.ah"`
	Key    uint32 `c:"wr.rdma.rkey wr.ud.remote_qpn"`
	QKey   uint32 `c:"wr.ud.remote_qkey"`
	_      [9]uint64
}

// RecvWR is ibv_recv_wr.
type RecvWR struct {
	ID    uint64  `c:"wr_id"`
	Next  uintptr `c:"next"`
	List  uintptr `c:"sg_list"`
	Count int32   `c:"num_sge"`
}

// Completion is ibv_wc. After an error, only ID, Status and QP have meaning.
type Completion struct {
	ID     uint64 `c:"wr_id"`
	Status Status `c:"status"`
	_      [2]uint32
	Length uint32 `c:"byte_len"`
	_      uint32
	QP     uint32 `c:"qp_num"`
	_      [4]uint32
}

// SRQAttr is ibv_srq_attr.
type SRQAttr struct {
	MaxWR  uint32 `c:"max_wr"`
	MaxSGE uint32 `c:"max_sge"`
	Limit  uint32 `c:"srq_limit"`
}

// SRQInitAttr is ibv_srq_init_attr.
type SRQInitAttr struct {
	_    uintptr
	Attr SRQAttr `c:"attr"`
}

// QPInitAttr is ibv_qp_init_attr.
type QPInitAttr struct {
	_          uintptr
	SendCQ     CQ     `c:"send_cq"`
	RecvCQ     CQ     `c:"recv_cq"`
	SRQ        SRQ    `c:"srq"`
	MaxSendWR  uint32 `c:"cap.max_send_wr"`
	_          uint32
	MaxSendSGE uint32 `c:"cap.max_send_sge"`
	_          uint32
	MaxInline  uint32 `c:"cap.max_inline_data"`
	Type       uint32 `c:"qp_type"`
	_          int32
}

// AHAttr is ibv_ah_attr, which is only passed on.
type AHAttr struct{ _ [4]uint64 }

// QPAttr is ibv_qp_attr.
type QPAttr struct {
	State          uint32 `c:"qp_state"`
	_              uint32
	PathMTU        uint32 `c:"path_mtu"`
	_              uint32
	QKey           uint32 `c:"qkey"`
	_              [3]uint32
	Access         uint32 `c:"qp_access_flags"`
	_              [5]uint32
	AH             AHAttr `c:"ah_attr"`
	_              AHAttr
	PKeyIndex      uint16 `c:"pkey_index"`
	_              [4]uint8
	MaxReads       uint8 `c:"max_rd_atomic"`
	MaxReadsServed uint8 `c:"max_dest_rd_atomic"`
	MinRNRTimer    uint8 `c:"min_rnr_timer"`
	Port           uint8 `c:"port_num"`
	Timeout        uint8 `c:"timeout"`
	Retries        uint8 `c:"retry_cnt"`
	RNRRetries     uint8 `c:"rnr_retry"`
	_              [2]uint8
	_              uint32
}

// AsyncEvent is ibv_async_event.
type AsyncEvent struct {
	QP   QP     `c:"element.qp"` // for the kinds that concern one
	Kind uint32 `c:"event_type"`
}

// ConnParam is rdma_conn_param.
type ConnParam struct {
	data           uintptr `c:"private_data"`
	length         uint8   `c:"private_data_len"`
	MaxReadsServed uint8   `c:"responder_resources"`
	MaxReads       uint8   `c:"initiator_depth"`
	_              uint8
	Retries        uint8  `c:"retry_count"`
	RNRRetries     uint8  `c:"rnr_retry_count"`
	SRQ            uint8  `c:"srq"`
	QP             uint32 `c:"qp_num"`
}

// The constants. The comment on each is its name in C.
const (
	transportIB   = 0     // IBV_TRANSPORT_IB
	forkDisabled  = 0     // IBV_FORK_DISABLED
	srqLimit      = 2     // IBV_SRQ_LIMIT
	portSpaceTCP  = 0x106 // RDMA_PS_TCP
	RoutingHeader = 40    // sizeof(struct ibv_grh)
	MTU256        = 1     // IBV_MTU_256

	LocalWrite  = 1 // IBV_ACCESS_LOCAL_WRITE
	RemoteWrite = 2 // IBV_ACCESS_REMOTE_WRITE
	RemoteRead  = 4 // IBV_ACCESS_REMOTE_READ

	Reliable = 2 // IBV_QPT_RC
	Datagram = 4 // IBV_QPT_UD

	StateReset = 0 // IBV_QPS_RESET
	StateInit  = 1 // IBV_QPS_INIT
	StateRTR   = 2 // IBV_QPS_RTR
	StateRTS   = 3 // IBV_QPS_RTS
	StateError = 6 // IBV_QPS_ERR

	SetState     = 0x1     // IBV_QP_STATE
	SetAccess    = 0x8     // IBV_QP_ACCESS_FLAGS
	SetPKeyIndex = 0x10    // IBV_QP_PKEY_INDEX
	SetPort      = 0x20    // IBV_QP_PORT
	SetQKey      = 0x40    // IBV_QP_QKEY
	SetSendPSN   = 0x10000 // IBV_QP_SQ_PSN

	OpWrite = 0 // IBV_WR_RDMA_WRITE
	OpSend  = 2 // IBV_WR_SEND
	OpRead  = 4 // IBV_WR_RDMA_READ

	Signalled = 2 // IBV_SEND_SIGNALED
	Inline    = 8 // IBV_SEND_INLINE

	Success Status = 0 // IBV_WC_SUCCESS

	CQError        = 0  // IBV_EVENT_CQ_ERR
	QPFatal        = 1  // IBV_EVENT_QP_FATAL
	QPRequestError = 2  // IBV_EVENT_QP_REQ_ERR
	QPAccessError  = 3  // IBV_EVENT_QP_ACCESS_ERR
	DeviceFatal    = 8  // IBV_EVENT_DEVICE_FATAL
	SRQError       = 14 // IBV_EVENT_SRQ_ERR
	SRQLow         = 15 // IBV_EVENT_SRQ_LIMIT_REACHED
	LastWQE        = 16 // IBV_EVENT_QP_LAST_WQE_REACHED

	AddrResolved    EventKind = 0  // RDMA_CM_EVENT_ADDR_RESOLVED
	AddrError       EventKind = 1  // RDMA_CM_EVENT_ADDR_ERROR
	RouteResolved   EventKind = 2  // RDMA_CM_EVENT_ROUTE_RESOLVED
	RouteError      EventKind = 3  // RDMA_CM_EVENT_ROUTE_ERROR
	ConnectRequest  EventKind = 4  // RDMA_CM_EVENT_CONNECT_REQUEST
	ConnectResponse EventKind = 5  // RDMA_CM_EVENT_CONNECT_RESPONSE
	Unreachable     EventKind = 7  // RDMA_CM_EVENT_UNREACHABLE
	Rejected        EventKind = 8  // RDMA_CM_EVENT_REJECTED
	Established     EventKind = 9  // RDMA_CM_EVENT_ESTABLISHED
	DeviceRemoval   EventKind = 11 // RDMA_CM_EVENT_DEVICE_REMOVAL
)
